"""Whole copies of the database: make one, check it, and take forgotten text out of it.

The automatic ones lie beside the database, as `<its name>.<label>.bak`.
"""

import filecmp
import glob
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import closing, contextmanager
from pathlib import Path

from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json
from nested_memory.store import connection, files, lineage, sync, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import UNREADABLE, Database, is_damage, placeholders

Remainders = Mapping[str, Json]

REPLACED, DAMAGED = "replaced", "damaged"
"""The labels of what a restore or a repair sets aside."""

_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
WEEKLY = (f"{_DAY}.bak", f"{_DAY}-[0-9]*.bak")
BEFORE_CHANGE = ("original*.bak", "format-*.bak", "merge*.bak")
_SET_ASIDE = tuple(f"{label}*.bak*" for label in (REPLACED, DAMAGED, files.ORPHANED_WAL))
_DRAFTS = "*.bak.*.partial*"

_OPENING_BYTES = 100
"""So much of a text lies on one page of the file, and can be found there."""

_KEPT_BY_RESTORE = {
    "tombstones": ("key", "in_remote", "remainder"),
    "captured_turns": ("digest",),
    "user_copies": ("name", "last_seq"),
    "usage": ("day", "calls", "input_tokens", "output_tokens"),
}

_DERIVED_TABLES = ("search_postings", "search_documents", "search_terms")
"""They repeat the words of the memories, and are built again when a copy is restored."""


def is_sound(db: Database) -> bool:
    try:
        return bool(db.value("PRAGMA integrity_check(1)") == "ok")
    except UNREADABLE as error:
        if is_damage(error):
            return False
        raise


def is_sound_backup(path: Path) -> bool:
    """Tell whether the file is an undamaged database that has a table of memories."""
    try:
        with closing(connection.open_read_only(path)) as db:
            return is_sound(db) and {"id", "content"} <= connection.columns(db, "memories")
    except (OSError, *UNREADABLE):
        return False


def in_memory(path: Path, source: Database | None) -> Database:
    """Return a database in memory that goes by `path`, and holds what `source` does or nothing."""
    copy = sqlite3.connect(":memory:", isolation_level=None, factory=Database)
    copy.path = path
    if source:
        source.backup(copy)
    return copy


def write(db: Database, target: Path) -> None:
    with closing(sqlite3.connect(target, factory=Database)) as copy:
        db.backup(copy)  # In one step, which sees one state and which no writer can restart.
    fold_in_wal(target)


def save(db: Database, target: Path) -> None:
    """Copy the database. `target` appears whole, or not at all."""
    try:
        with files.draft_for(target) as draft:
            write(db, draft)
            db.verify()
            os.replace(draft, target)
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise NestedMemoryError(
            f"Cannot back up to {target}: {cause}. Check its disk's space."
        ) from error


def before_change(db: Database, label: str) -> Path:
    """Back up what was committed before the caller's transaction. An equal copy is not repeated."""
    earlier = labelled(db.path, f"{label}*.bak")
    target = files.unused_backup_path(db.path, label)
    drop_drafts(db.path, label)
    # SQLite cannot copy through the connection that holds the write lock.
    with closing(connection.connect(db.path)) as reader:
        save(reader, target)
    for each in earlier:
        if filecmp.cmp(each, target, shallow=False):
            target.unlink()
            return each
    return target


def labelled(path: Path, *patterns: str) -> list[Path]:
    """Return the files beside the database whose labels match."""
    real = path.resolve()
    found = (sorted(real.parent.glob(f"{glob.escape(real.name)}.{each}")) for each in patterns)
    return list(dict.fromkeys(each for group in found for each in group))


def automatic(path: Path) -> list[Path]:
    """Return every copy that we made unasked, with any that was left half made."""
    return labelled(path, *BEFORE_CHANGE, *WEEKLY, *_SET_ASIDE, _DRAFTS)


def drop_drafts(path: Path, label: str = _DAY) -> None:
    for each in labelled(path, f"{label}{_DRAFTS}"):
        each.unlink(missing_ok=True)


def uneditable_with(path: Path, texts: Sequence[str]) -> list[Path]:
    """Return the automatic copies that are no sound database, and hold one of these texts."""
    openings = [each.encode()[:_OPENING_BYTES] for each in texts]
    others = (each for each in automatic(path) if each not in editable(path))
    return [each for each in others if any(map(each.read_bytes().__contains__, openings))]


def remainders(db: Database) -> Remainders:
    """Return, by its key, what is left of each note that a forget has cut."""
    if "remainder" not in connection.columns(db, "tombstones"):
        return {}
    sql = "SELECT key, id, content, reply_start FROM tombstones JOIN memories ON id = remainder"
    return {row["key"]: dict(row) for row in db.execute(sql)}


def erase(copy: Path, forgotten: Set[str], left: Remainders) -> None:
    """Take the memories with these keys out of a sound copy, which keeps its format."""
    with closing(connection.open_read_only(copy)) as db:
        held = {key: row[0] for row in _memories(db) if (key := _key(row)) in forgotten}
    if not held:
        return
    with editing(copy) as db:
        for key in held.keys() & left.keys():
            _add_remainder(db, held[key], left[key])
        db.executemany("DELETE FROM memories WHERE id = ?", zip(held.values()))
        if connection.columns(db, "mentions"):
            memory_store.drop_unmentioned_entities(db)
        else:  # The original does not say which memory named an entity.
            db.execute(
                """DELETE FROM entities
                   WHERE NOT EXISTS (SELECT 1 FROM memories WHERE instr(content, name))"""
            )
        if has_tombstones(db):
            tombstones.add(db, held)


def erase_from_automatic(path: Path, forgotten: Set[str], left: Remainders) -> None:
    """Take these memories out of every automatic copy that can be edited."""
    for each in editable(path):
        try:
            erase(each, forgotten, left)
        except UNREADABLE as error:
            if not is_damage(error):
                raise
            each.unlink()  # It could not have been restored either.


_TEXTS = {
    **dict.fromkeys(("content", "quote", "source"), "rewrite"),
    **dict.fromkeys(memory_store.LISTS, "rewrite_each"),
}


def rewrite_texts(copy: Path, rewrite: Callable[[str], str]) -> None:
    """Change the texts of every memory in a sound copy."""

    def rewrite_each(array: str) -> str:
        return json.dumps(list(map(rewrite, json.loads(array))), ensure_ascii=False)

    with editing(copy) as db:
        db.create_function("rewrite", 1, rewrite)
        db.create_function("rewrite_each", 1, rewrite_each)
        for column in _TEXTS.keys() & connection.columns(db, "memories"):
            new = f"{_TEXTS[column]}({column})"
            db.execute(f"UPDATE memories SET {column} = {new} WHERE {column} != {new}")


def editable(path: Path) -> list[Path]:
    return labelled(path, *BEFORE_CHANGE, *WEEKLY, f"{REPLACED}*.bak")


@contextmanager
def editing(copy: Path) -> Iterator[Database]:
    """Yield a transaction on a copy of any format, then rewrite it with no trace of what went."""
    made = copy.stat()
    with files.draft_for(copy) as draft:
        with closing(connection.open_read_only(copy)) as source:
            write(source, draft)
        with closing(sqlite3.connect(draft, isolation_level=None, factory=Database)) as db:
            db.execute("PRAGMA foreign_keys = ON")
            with db.transaction():
                yield db
                for table in _DERIVED_TABLES:
                    db.execute(f"DROP TABLE IF EXISTS {table}")
                if connection.columns(db, "memories_fts"):  # The original's index.
                    db.execute("INSERT INTO memories_fts (memories_fts) VALUES ('rebuild')")
            db.execute("VACUUM")
        os.utime(draft, ns=(made.st_atime_ns, made.st_mtime_ns))  # It is no newer than it was.
        os.replace(draft, copy)


def carry_over(old: Database, restored: Database) -> str | None:
    """Copy the records that a restore must not undo, and return the old file's sync remote."""
    for table, columns in _KEPT_BY_RESTORE.items():
        if set(columns) <= connection.columns(old, table):
            names = ", ".join(columns)
            restored.executemany(
                f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({placeholders(columns)})",
                old.execute(f"SELECT {names} FROM {table}"),
            )
    tombstones.add(restored, forgotten_keys(old))  # Format 2 has fewer columns.
    return sync.remote(old) if connection.columns(old, "meta") else None


def note_users_copy(db: Database, name: str) -> None:
    """Record a copy that the user asked for, so that a later forget can name it."""
    if db.is_read_only:
        return
    sql = "INSERT OR REPLACE INTO user_copies SELECT ?, coalesce(max(seq), 0) FROM memories"
    db.execute(sql, (name,))


def users_copies(db: Database, first_seq: int) -> list[str]:
    """Return the user's own copies that were made after the memory with this seq was stored."""
    return db.column("SELECT name FROM user_copies WHERE last_seq >= ?", (first_seq,))


def fold_in_wal(path: Path) -> None:
    """Make the database one file, which it stays even after someone reads it."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = DELETE")
    files.companion(path, "shm").unlink(missing_ok=True)


def keys(db: Database) -> set[str]:
    """Return the key of each memory, as a tombstone would have it."""
    return set(map(_key, _memories(db)))


def forgotten_keys(db: Database) -> set[str]:
    """Return the keys of what was forgotten. Format 1 kept none."""
    return set(db.column("SELECT key FROM tombstones")) if has_tombstones(db) else set()


def has_tombstones(db: Database) -> bool:
    return bool(connection.columns(db, "tombstones"))


def _add_remainder(db: Database, memory_id: str, rest: Json) -> None:
    """Copy a note with what is left of its text, and let its facts rest on that."""
    names = sorted(connection.columns(db, "memories") - {"seq"})
    values = ", ".join(f":{name}" if name in rest else name for name in names)
    sql = f"INSERT OR IGNORE INTO memories ({', '.join(names)}) SELECT {values} FROM memories"
    db.execute(f"{sql} WHERE id = :old", rest | {"old": memory_id})
    if connection.columns(db, "derivations"):
        lineage.relink(db, lineage.derived_ids(db, memory_id), memory_id, rest["id"])


def _memories(db: Database) -> list[sqlite3.Row]:
    if not connection.columns(db, "memories"):
        return []
    sql = "SELECT id, CASE WHEN length(id) < ? THEN content ELSE '' END FROM memories"
    return db.execute(sql, (tombstones.UNIQUE_ID_LENGTH,)).fetchall()


def _key(row: sqlite3.Row) -> str:
    return tombstones.key(str(row[0]), str(row[1]))
