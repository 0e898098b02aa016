"""The queue: what is enqueued and when, and what the worker does with each message.

Enqueueing is on the path of every write, so Huey and the task bodies load on first use.
"""

from typing import TYPE_CHECKING

from .enqueueing import enqueue, enqueue_compress, enqueue_due
from .schedule import overdue

if TYPE_CHECKING:
    from .events import record_event
    from .outcomes import release
    from .queue import dispatch, ready
    from .runner import Runner

__all__ = [
    "Runner",
    "dispatch",
    "enqueue",
    "enqueue_compress",
    "enqueue_due",
    "overdue",
    "ready",
    "record_event",
    "release",
]


def __getattr__(name: str) -> object:
    from importlib import import_module

    homes = {
        "Runner": ".runner",
        "dispatch": ".queue",
        "ready": ".queue",
        "record_event": ".events",
        "release": ".outcomes",
    }
    if name not in homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(homes[name], __name__), name)
