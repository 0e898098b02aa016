"""The job queue, on Huey.

    app.py         the Huey app, bound to one database
    kinds.py       a Huey task for each kind of job, and the table of how each kind behaves
    periodic.py    the periodic tasks; schedule.py says when the nightly runs are due
    enqueueing.py  what front ends call to add a job to the ledger
    checkouts.py   the watch on git checkouts, and the step of their job
    dispatching.py a Huey message for each job that can run
    runner.py      what the worker does around each step; retry.py, when the step fails

Every write passes through here, so Huey and the task bodies load on first use.
"""

from typing import TYPE_CHECKING

from .enqueueing import enqueue, enqueue_compress, enqueue_due, enqueue_git
from .schedule import overdue

if TYPE_CHECKING:
    from .dispatching import dispatch, ready
    from .events import record_event
    from .kinds import KINDS
    from .retry import release
    from .runner import Runner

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

_LAZY = {
    "KINDS": ".kinds",
    "Runner": ".runner",
    "dispatch": ".dispatching",
    "ready": ".dispatching",
    "record_event": ".events",
    "release": ".retry",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
