"""Decide which project a folder or a name means, and follow a repository when its name changes."""
