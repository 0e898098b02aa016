"""The `captured_turns` and `transcripts` tables: what capture has already dealt with."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nested_memory.store.connection import Database, placeholders


class Bookmark(NamedTuple):
    position: int = 0
    fingerprint: bytes = b""
    private_prompts: tuple[int, ...] = ()
    """Where to read again for the words that later replies must not repeat."""


def any_known(db: Database, digests: Sequence[bytes]) -> bool:
    sql = f"SELECT 1 FROM captured_turns WHERE digest IN ({placeholders(digests)})"
    return bool(db.value(sql, digests))


def add(db: Database, digests: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO captured_turns VALUES (?)", zip(digests))


def bookmark(db: Database, path: Path) -> Bookmark:
    sql = "SELECT position, fingerprint, private_prompts FROM transcripts WHERE path = ?"
    row = db.execute(sql, (os.fsencode(path),)).fetchone()
    return Bookmark(row[0], row[1], tuple(json.loads(row[2]))) if row else Bookmark()


def set_bookmark(db: Database, path: Path, mark: Bookmark) -> None:
    values = (os.fsencode(path), *mark[:2], json.dumps(mark.private_prompts))
    db.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?, ?)", values)
