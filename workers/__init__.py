"""The worker process, and everything that the front ends ask of it.

Importing this loads neither the consumer nor a model's SDK.
"""

from . import logs, service
from .launch import ensure_running, follow, is_routine, make_way, recent, report, state, stop, wake
from .lock import Mode, WorkerLock
from .worker import AlreadyRunning, run

__all__ = [
    "AlreadyRunning",
    "Mode",
    "WorkerLock",
    "ensure_running",
    "follow",
    "is_routine",
    "logs",
    "make_way",
    "recent",
    "report",
    "run",
    "service",
    "state",
    "stop",
    "wake",
]
