"""Bring memories in and take them out: import, export, backups, and the original's migration."""

from typing import TYPE_CHECKING

from nested_memory.transfer import backups

if TYPE_CHECKING:
    from nested_memory.transfer.importing import import_file

__all__ = ["backups", "import_file"]


def __getattr__(name: str) -> object:
    """Load the readers on first use, since the server needs only `backups` at start-up."""
    if name != "import_file":
        raise AttributeError(name)
    from nested_memory.transfer.importing import import_file

    return import_file
