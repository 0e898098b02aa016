"""Errors whose message is meant for the user: it says what happened and what to do."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nested_memory import paths


class NestedMemoryError(Exception):
    """Something failed for a reason that the message names."""


class InvalidInput(NestedMemoryError, ValueError):
    """An argument has a value that its field does not take."""


class NotFound(NestedMemoryError, LookupError):
    """No memory or job has the given id."""


class AmbiguousId(InvalidInput):
    """Several memories, jobs, conversations or review items have an id that starts so."""

    def __init__(self, prefix: str) -> None:
        super().__init__(f"The id {prefix!r} is ambiguous: several start so. Give more of it.")


class DatabaseUnusable(NestedMemoryError):
    """The file cannot be opened, read or written as our database."""


class DatabaseDamaged(DatabaseUnusable):
    """SQLite cannot make sense of some of the file's bytes."""


class DatabaseReplaced(DatabaseUnusable):
    """The file that a connection has open is no longer the one at its path."""


# A hook cannot report its failure by failing, so it leaves a line for `nmem doctor`.


_SHOWN_SECONDS = 3 * 24 * 3600

_Result = TypeVar("_Result")


def guarded_hook(name: str, hook: Callable[[], _Result]) -> _Result | None:
    try:
        return hook()
    except Exception as error:
        record_hook_error(name, error)
        return None


def record_hook_error(name: str, error: Exception) -> tuple[str, bool]:
    """Note the error. Return its description, and whether that is news."""
    description = _describe(error).encode(errors="replace").decode()
    is_news = not (last_hook_error() or "").endswith(description)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    try:
        paths.write_private(_error_log(), f"{now} {name}: {description}")
    except OSError:
        return description, False
    return description, is_news


def last_hook_error() -> str | None:
    """Return the latest failure of any hook, with its time, unless that was days ago."""
    try:
        recent = time.time() - _error_log().stat().st_mtime < _SHOWN_SECONDS
        return _error_log().read_text(encoding="utf-8", errors="replace") if recent else None
    except OSError:
        return None


def _describe(error: Exception) -> str:
    """Describe an error. An unforeseen one may quote the prompt, so give only its place."""
    import sqlite3

    if isinstance(error, NestedMemoryError | OSError | sqlite3.Error | ImportError):
        return str(error)
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {frame.filename}:{frame.lineno}. Please report this."


def _error_log() -> Path:
    """Return the log's path without reading the settings, which may be what is broken."""
    log = os.environ.get("NESTED_MEMORY_LOG", "").strip()
    return (paths.absolute(log).parent if log else paths.log_folder()) / "hook-error.log"
