"""The fault campaign's faults of the file itself, and what each may excuse.

Each runs in a process of its own, as a user's command would.
"""

import os
import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.actors import Receipt
from nested_memory.api import recovery
from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.store import connection, copies
from nested_memory.store.salvage import PAGE_SIZE
from nested_memory.transfer import backups

_INTERIOR_PAGE = b"\x05"


class Window(NamedTuple):
    """A span of `time.monotonic()`."""

    start: float
    end: float

    def overlaps(self, receipt: Receipt) -> bool:
        return receipt.ended >= self.start and receipt.began <= self.end


def back_up(target: Path) -> None:
    target.unlink(missing_ok=True)
    with opened(load_settings()) as ctx:
        backups.save(ctx.db, target)


def restore(backup: Path) -> None:
    recovery._replace_with(load_settings(), backup)


def delete(backup: Path) -> None:
    """Delete the database, and leave its WAL behind."""
    load_settings().db.unlink()


def replace_by_hand(backup: Path) -> None:
    """Move a copy of the backup into the database's place, and leave the WAL behind."""
    os.replace(shutil.copy(backup, backup.with_suffix(".copy")), load_settings().db)


def damage() -> None:
    """Overwrite the pages through which the memories are found, but none that holds one."""
    with opened(load_settings()) as ctx:
        ctx.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        sql = "SELECT name, rootpage FROM sqlite_master WHERE tbl_name = 'memories' AND rootpage"
        with ctx.db.transaction():
            file = os.open(ctx.db.path, os.O_RDWR)  # Closing it would drop SQLite's locks.
            for name, page in ctx.db.execute(sql).fetchall():
                start = (page - 1) * PAGE_SIZE
                if name != "memories" or os.pread(file, 1, start) == _INTERIOR_PAGE:
                    os.pwrite(file, b"\xff" * PAGE_SIZE, start)


def repair() -> None:
    recovery.repair(load_settings())


def kept_by_restores() -> set[str]:
    """Return the ids in the copies that restores made of what they replaced."""
    ids: set[str] = set()
    for path in copies.automatic(load_settings().db):
        if f".{copies.REPLACED}-" in path.name and path.suffix == ".bak":
            with closing(connection.open_read_only(path)) as db:
                ids |= copies.keys(db)
    return ids
