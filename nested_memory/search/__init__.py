"""Find memories. docs/architecture.md has an outline.

The prompt hook imports most of this package, so only `embedding` needs more than the standard
library.
"""
