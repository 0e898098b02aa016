"""The client behind every front end, and its replies."""

from nested_memory.api import types
from nested_memory.api.client import NestedMemory

__all__ = ["NestedMemory", "types"]
