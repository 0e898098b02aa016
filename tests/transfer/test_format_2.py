"""A database of format 2 stays whole under every later release."""
