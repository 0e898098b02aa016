"""The core: write a memory, change its state, decide whether it may be told, forget it."""
