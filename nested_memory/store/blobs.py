"""The `blobs` table: a cache of the words in each version of a file. It holds no text."""

import json
from array import array
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from nested_memory.store.connection import Database


class Words(NamedTuple):
    """The 32-bit checksums of the words that a file uses, and of those that it defines."""

    used: Sequence[int] = ()
    defined: Sequence[int] = ()


def get(db: Database, project: str, hashes: Collection[str]) -> dict[str, Words]:
    rows = db.execute(
        """SELECT hash, used, defined FROM blobs
           WHERE project = ? AND hash IN (SELECT value FROM json_each(?))""",
        (project, json.dumps(list(hashes))),
    )
    return {blob: Words(array("I", used), array("I", defined)) for blob, used, defined in rows}


def put(db: Database, project: str, found: Mapping[str, Words]) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?)",
        [
            (project, blob, *(array("I", each).tobytes() for each in words))
            for blob, words in found.items()
        ],
    )


def count(db: Database, project: str) -> int:
    return int(db.value("SELECT count(*) FROM blobs WHERE project = ?", (project,)))


def keep_only(db: Database, project: str, hashes: Collection[str]) -> None:
    db.execute(
        "DELETE FROM blobs WHERE project = ? AND hash NOT IN (SELECT value FROM json_each(?))",
        (project, json.dumps(list(hashes))),
    )
