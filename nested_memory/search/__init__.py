"""Find memories. docs/search.md explains the ranking.

The prompt hook imports this package, so all but `embedding` keeps to the standard library.
"""

from nested_memory.search.likeness import outdated_by, similar
from nested_memory.search.query import Hit, Query, Results
from nested_memory.search.ranking import search
from nested_memory.search.recall import relevant

__all__ = ["Hit", "Query", "Results", "outdated_by", "relevant", "search", "similar"]
