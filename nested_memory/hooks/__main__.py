"""`python -m nested_memory.hooks` is `nmem-hook`."""

from nested_memory.hooks import main

if __name__ == "__main__":
    main()
