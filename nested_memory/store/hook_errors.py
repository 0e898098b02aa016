"""A hook cannot report its failure by failing, so it leaves a line for `nmem doctor`."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from nested_memory import paths
from nested_memory.errors import NestedMemoryError

_SHOWN_SECONDS = 3 * 24 * 3600

_Result = TypeVar("_Result")


def guarded(name: str, hook: Callable[[], _Result]) -> _Result | None:
    try:
        return hook()
    except Exception as error:
        record(name, error)
        return None


def record(name: str, error: Exception) -> str:
    """Note the error, and return its description."""
    description = _describe(error)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    with suppress(OSError):
        line = f"{now} {name}: {description}".encode(errors="replace").decode()
        paths.write_private(_path(), line)
    return description


def last_error() -> str | None:
    """Return the latest failure of any hook, with its time, unless that was days ago."""
    try:
        recent = time.time() - _path().stat().st_mtime < _SHOWN_SECONDS
        return _path().read_text(encoding="utf-8", errors="replace") if recent else None
    except OSError:
        return None


def _describe(error: Exception) -> str:
    """Describe an error. An unforeseen one may quote the prompt, so give only its place."""
    if isinstance(error, NestedMemoryError | OSError | sqlite3.Error | ImportError):
        return str(error)
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {frame.filename}:{frame.lineno}. Please report this."


def _path() -> Path:
    """Return the log's path without reading the settings, which may be what is broken."""
    log = os.environ.get("NESTED_MEMORY_LOG", "").strip()
    return (paths.absolute(log).parent if log else paths.log_folder()) / "hook-error.log"
