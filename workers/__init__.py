"""The worker process, and everything that the front ends ask of it.

Importing this loads neither the consumer nor a model's SDK.
"""

from . import logs, service
from .demand import launch, submit, submit_compress, submit_due, wake
from .lifetime import Mode, run
from .reports import follow, report, state

__all__ = [
    "Mode",
    "follow",
    "launch",
    "logs",
    "report",
    "run",
    "service",
    "state",
    "submit",
    "submit_compress",
    "submit_due",
    "wake",
]
