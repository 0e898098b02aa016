"""The `drift` table: how memories stand in each checkout."""

import json
from collections.abc import Collection
from typing import NamedTuple

from nested_memory.store.connection import Database


class Drift(NamedTuple):
    outdated: str
    """Why the memory no longer holds. Empty if it does."""
    moved: dict[str, str]
    """The new path for each of its paths that was renamed."""


NONE = Drift("", {})


def of(db: Database, checkout_id: int, seqs: Collection[int]) -> dict[int, Drift]:
    """Return the drift of those memories that have any."""
    rows = db.execute(
        "SELECT * FROM drift WHERE seq IN (SELECT value FROM json_each(?)) AND checkout = ?",
        (json.dumps(list(seqs)), checkout_id),
    )
    return {row["seq"]: Drift(row["outdated"], json.loads(row["moved"])) for row in rows}


def put(db: Database, checkout_id: int, seq: int, drift: Drift) -> None:
    if drift == NONE:
        db.execute("DELETE FROM drift WHERE seq = ? AND checkout = ?", (seq, checkout_id))
    else:
        db.execute(
            "INSERT OR REPLACE INTO drift VALUES (?, ?, ?, ?)",
            (seq, checkout_id, drift.outdated, json.dumps(drift.moved)),
        )


def withdraw_review(db: Database, memory_id: str) -> None:
    """Stop asking the user whether the memory is outdated. An answer already given stays."""
    sql = "DELETE FROM review WHERE memory_id = ? AND kind = 'outdated' AND verdict IS NULL"
    db.execute(sql, (memory_id,))
