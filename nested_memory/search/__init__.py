"""Find memories. docs/search.md explains the ranking.

The prompt hook imports this package, so all but `embedding` keeps to the standard library, and
a name's module is loaded only when that name is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nested_memory.search.likeness import outdated_by, similar
    from nested_memory.search.query import Hit, Query, Results
    from nested_memory.search.ranking import search
    from nested_memory.search.recall import relevant

__all__ = ["Hit", "Query", "Results", "outdated_by", "relevant", "search", "similar"]

_MODULES = {
    "Hit": "query",
    "Query": "query",
    "Results": "query",
    "outdated_by": "likeness",
    "relevant": "recall",
    "search": "ranking",
    "similar": "likeness",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
