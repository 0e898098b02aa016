"""`python -m nested_memory` is `nmem`."""

from nested_memory.cli import main

if __name__ == "__main__":
    main()
