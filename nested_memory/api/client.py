"""The public client. Each group of operations has a module of its own in this folder."""

from nested_memory.api.bulk import BulkOperations
from nested_memory.api.history import HistoryOperations
from nested_memory.api.jobs import JobOperations
from nested_memory.api.projects import ProjectOperations
from nested_memory.api.reading import ReadOperations
from nested_memory.api.sharing import ShareOperations
from nested_memory.api.stats import StatsOperations
from nested_memory.api.steering import SteerOperations
from nested_memory.api.syncing import SyncOperations
from nested_memory.api.told import ToldOperations
from nested_memory.api.writing import WriteOperations


class NestedMemory(
    WriteOperations,
    ReadOperations,
    BulkOperations,
    HistoryOperations,
    JobOperations,
    ProjectOperations,
    StatsOperations,
    SyncOperations,
    ShareOperations,
    ToldOperations,
    SteerOperations,
):
    """One database, seen from one project. It opens on first use, and threads may share it.

    `db` and `project` default to the settings, and `project` then to the working folder's.
    A bad argument raises InvalidInput, an unknown id NotFound, anything else NestedMemoryError.
    """
