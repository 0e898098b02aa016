"""The job queue, on Huey.

queue.py     the Huey app, bound to one database
jobs.py      a Huey task for each kind of job, the cascade, and how jobs are enqueued
periodic.py  the periodic tasks, with the nightly, weekly and monthly runs
runner.py    what the worker does around each step, and when one fails
"""

from typing import TYPE_CHECKING

from .jobs import KINDS, dispatch, enqueue, enqueue_compress, enqueue_due, enqueue_git, ready
from .periodic import overdue
from .queue import record_event

if TYPE_CHECKING:
    from .runner import Runner, release

__all__ = [
    "KINDS",
    "Runner",
    "dispatch",
    "enqueue",
    "enqueue_compress",
    "enqueue_due",
    "enqueue_git",
    "overdue",
    "ready",
    "record_event",
    "release",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import runner

    return getattr(runner, name)
