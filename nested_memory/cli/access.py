"""Open the API for a command. It loads only now, so that `--help` does not wait for it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nested_memory.api import NestedMemory


def open_memory(project: str | None = None) -> "NestedMemory":
    from nested_memory.api import NestedMemory

    return NestedMemory(project=project)
