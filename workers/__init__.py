"""The worker process, and everything that the front ends ask of it.

Importing this loads neither the consumer nor a model's SDK.
"""

from . import logs, service
from .demand import launch, submit, submit_compress, submit_due, wake
from .lifetime import AlreadyRunning, run
from .presence import Mode
from .reports import follow, recent, report, state

__all__ = [
    "AlreadyRunning",
    "Mode",
    "follow",
    "launch",
    "logs",
    "recent",
    "report",
    "run",
    "service",
    "state",
    "submit",
    "submit_compress",
    "submit_due",
    "wake",
]
