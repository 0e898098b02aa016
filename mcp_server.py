"""`python3 mcp_server.py` is `nmem serve` in a clone."""

import sys

from nested_memory.__main__ import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
