"""Borrow the Porter stemmer inside FTS5, since the prompt hook may import no library for it."""

import _thread
import sqlite3
from functools import cache

_lock = _thread.allocate_lock()  # Importing `threading` would cost the hook a millisecond.


def stems(words: str) -> list[str]:
    """Return the stem of each of these lower-case ASCII words."""
    with _lock:
        db = _scratch()
        db.execute("SAVEPOINT trial")
        try:
            db.execute("INSERT INTO words (rowid, text) VALUES (1, ?)", (words,))
            return [term for (term,) in db.execute("SELECT term FROM stems ORDER BY offset")]
        finally:
            db.rollback()


@cache
def _scratch() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    db.execute(
        "CREATE VIRTUAL TABLE words USING fts5(text, tokenize=porter, content='', columnsize=0)"
    )
    db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
    return db
