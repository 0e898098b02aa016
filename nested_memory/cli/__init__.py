"""The `nmem` command. Each command imports what it needs when it runs, so that all start fast."""

from nested_memory.cli.app import main

__all__ = ["main"]
