"""A database of format 1 stays whole under every later release."""
