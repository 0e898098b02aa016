"""`python3 cli.py …` is `nmem …` in a clone."""

from nested_memory.__main__ import main

if __name__ == "__main__":
    main()
