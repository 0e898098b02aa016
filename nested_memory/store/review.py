"""The `review` table: what awaits the user's yes or no."""

from datetime import datetime
from typing import Literal

from nested_memory.store.connection import Database, to_db_time

Kind = Literal["rule", "conflict", "outdated", "retired", "global", "shared"]
"""
rule      `text` is a likely rule, said in the memory
conflict  the memory and the other cannot both be true
outdated  the code that the memory names is gone; `text` says what
retired   a model replaced the memory, an important fact, with the other
global    the memory recurs in another project as the other
shared    the file named in `text` was shared from the memory, and is out of date; if the memory
          was forgotten, there is none, and `text` names only the file's folder
"""


def propose(
    db: Database,
    kind: Kind,
    memory_id: str | None,
    now: datetime,
    *,
    other_id: str | None = None,
    text: str = "",
) -> None:
    """Queue an item, unless it was queued or settled before."""
    import hashlib

    item_id = hashlib.sha256(ascii((kind, memory_id, other_id, text)).encode()).hexdigest()[:16]
    db.execute(
        "INSERT OR IGNORE INTO review VALUES (?, ?, ?, ?, ?, ?, NULL)",
        (item_id, kind, memory_id, other_id, text, to_db_time(now)),
    )


def withdraw_shared(db: Database, folder: str) -> None:
    """Remove the unsettled items about the shared files in a folder."""
    sql = "DELETE FROM review WHERE kind = 'shared' AND verdict IS NULL AND instr(text, ?) = 1"
    db.execute(sql, (folder,))
