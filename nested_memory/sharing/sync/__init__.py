"""Keep one person's machines in step through a git remote. docs/sharing.md has the format."""
