"""Git, checkouts, and which project a folder or a name means."""
