"""The `captured_turns` and `transcripts` tables: what capture has already dealt with."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nested_memory.store.connection import Database, placeholders


class Bookmark(NamedTuple):
    position: int = 0
    fingerprint: bytes = b""


def any_known(db: Database, digests: Sequence[bytes]) -> bool:
    sql = f"SELECT 1 FROM captured_turns WHERE digest IN ({placeholders(digests)})"
    return bool(db.value(sql, digests))


def add(db: Database, digests: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO captured_turns VALUES (?)", zip(digests))


def bookmark(db: Database, path: Path) -> Bookmark:
    sql = "SELECT position, fingerprint FROM transcripts WHERE path = ?"
    return Bookmark(*db.execute(sql, (os.fsencode(path),)).fetchone() or ())


def set_bookmark(db: Database, path: Path, mark: Bookmark) -> None:
    db.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?)", (os.fsencode(path), *mark))
