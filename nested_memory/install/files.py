"""Edit files that belong to the user, and keep all that is theirs."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

from nested_memory import decoding, paths
from nested_memory.errors import NestedMemoryError
from nested_memory.install.plan import Step
from nested_memory.install.syntaxes import JSON, Syntax
from nested_memory.model import Json

Change = Callable[[Json], None]
"""Alters a document in place. It raises Misshapen where the document leaves it no room."""


class Misshapen(ValueError):
    """A valid document that is not what the host's file should hold."""


def member(parent: Json, key: str, kind: type[dict[str, Any] | list[Any]]) -> Any:
    """Return the object or list under `key`, which is created if it is missing or null."""
    if parent.get(key) is None:
        parent[key] = kind()
    if not isinstance(parent[key], kind):
        raise Misshapen(f'"{key}" should be {"an object" if kind is dict else "a list"}')
    return parent[key]


def lookup(document: object, *keys: str) -> Json:
    """Return the object at the end of `keys`, or an empty one. The document is not touched."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def read(path: Path, syntax: Syntax = JSON) -> Json:
    return _parse(path, _read(path, syntax), syntax)


def step(
    summary: str, path: Path, change: Change, details: Sequence[str] = (), syntax: Syntax = JSON
) -> Step | None:
    """Return a step that makes `change`, or None if it is made. Refuse a bad file now."""
    if _changed(path, change, syntax) is None:
        return None
    ensure_writable(path)

    def apply() -> None:
        # A running host may have written to its file while the user read the plan.
        if (text := _changed(path, change, syntax)) is None:
            return
        if text.strip() in ("", "{}") and _is_of_our_making(path, syntax):
            back_up(path)
            path.unlink()
        else:
            replace(path, text)

    return Step(f"{summary} {path}", apply, details)


def ensure_writable(path: Path) -> None:
    target = Path(os.path.realpath(path))
    folder = next(parent for parent in target.parents if parent.exists())
    needed = [folder, target] if target.exists() else [folder]
    if not folder.is_dir() or not all(os.access(each, os.W_OK) for each in needed):
        raise NestedMemoryError(
            f"Cannot write to {target}. Make it and its folder writable, "
            "or follow the manual way in docs/hosts.md."
        )


def replace(path: Path, text: str) -> None:
    """Back the file up, then swap in `text` in one step. A link stays a link."""
    backup = back_up(path)
    target = Path(os.path.realpath(path))
    paths.write_private(target, text)
    if backup:
        shutil.copymode(backup, target)


def back_up(path: Path) -> Path | None:
    """Copy the file, if there is one, to the first free name of the form NAME.nmem-1.bak."""
    if not path.exists():
        return None
    names = (_backup_name(path, number) for number in count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    backup.touch(0o600)  # Such files hold tokens, so the copy is never more open than its source.
    shutil.copy2(path, backup)
    return backup


def _backup_name(path: Path, number: int) -> Path:
    return path.with_name(f"{path.name}.nmem-{number}.bak")


def _is_of_our_making(path: Path, syntax: Syntax) -> bool:
    """Return whether setup created a file that is now empty, by its first backup.

    That backup is of our own first write, unless the file was there before.
    """
    first = _backup_name(path, 1)
    was_there = first.is_file() and not re.search("nested.memory|nmem", _read(first, syntax))
    return not (was_there or path.is_symlink())


def _changed(path: Path, change: Change, syntax: Syntax) -> str | None:
    text = _read(path, syntax)
    before = _parse(path, text, syntax)
    try:
        after = deepcopy(before)
        change(after)
        if after == before:
            return None
        written = syntax.write(text.replace("\r\n", "\n"), after)
    except (ValueError, RecursionError) as error:
        raise _unusable(path, syntax, error) from error
    # Claude Code cuts its history in the middle of emoji; the half that is left stays an escape.
    written = written.encode(errors="backslashreplace").decode()
    return written.replace("\n", "\r\n") if "\r\n" in text else written


def _read(path: Path, syntax: Syntax) -> str:
    try:
        return decoding.decode(path.read_bytes())
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise NestedMemoryError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise _unusable(path, syntax, "it is not UTF-8") from error


def _parse(path: Path, text: str, syntax: Syntax) -> Json:
    try:
        document = syntax.parse(text)
    except (ValueError, RecursionError) as error:
        raise _unusable(path, syntax, error) from error
    if not isinstance(document, dict):
        raise _unusable(path, syntax, "it should hold one object")
    return document


def _unusable(path: Path, syntax: Syntax, cause: object) -> NestedMemoryError:
    return NestedMemoryError(
        f"Cannot use {path} as {syntax.name} settings: {cause}. Fix it and try again."
    )
