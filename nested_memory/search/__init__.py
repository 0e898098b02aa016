"""Find memories. docs/settings.md explains the ranking.

The prompt hook imports most of this package, so only `embedding` needs more than the standard
library.
"""
