"""Other tools' files, made as those tools make them, and ways to look at what arrived."""

import json
import sqlite3
from contextlib import closing

from nested_memory.transfer import rows

ORIGINAL_TABLES = """
CREATE TABLE memories (
    {key}, layer INTEGER NOT NULL, content TEXT NOT NULL, source TEXT, tags TEXT DEFAULT '[]',
    importance REAL DEFAULT 0.5, created_at TEXT NOT NULL, expires_at TEXT,
    compressed INTEGER DEFAULT 0
);
CREATE TABLE compression_log (
    id TEXT PRIMARY KEY, from_layer INTEGER, to_layer INTEGER, source_ids TEXT, result_id TEXT,
    llm_model TEXT, compressed_at TEXT
);
CREATE TABLE entities (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, entity_type TEXT, first_seen TEXT, last_seen TEXT
);
CREATE VIRTUAL TABLE memories_fts USING fts5(content, tags, content='memories');
CREATE TRIGGER memories_fts_insert AFTER INSERT ON memories BEGIN
    INSERT INTO memories_fts(rowid, content, tags) VALUES (new.rowid, new.content, new.tags);
END;
CREATE TRIGGER memories_fts_delete AFTER DELETE ON memories BEGIN
    INSERT INTO memories_fts(memories_fts, rowid, content, tags)
    VALUES ('delete', old.rowid, old.content, old.tags);
END;
"""
ORIGINAL_MEMORIES = [
    {"id": "note-a", "content": "Picked Svelte for the kiosk.", "compressed": 1, "tags": '["UI"]'},
    {"id": "note-b", "content": "The kiosk polls every 30 s.", "compressed": 1},
    {"id": "fact", "content": "The kiosk is Svelte and polls twice a minute.", "layer": 2},
    {"id": "expired", "content": "Noor keeps the spare router.", "expires_at": "2025-01-08"},
    {"id": "wild", "content": "Saved with a layer of its own.", "layer": 7, "importance": 12},
]


def insert(db, table, row):
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))


def make_original(path, memories=ORIGINAL_MEMORIES, *, oldest=False, entities=()):
    newer_key = "rowid INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE"
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(ORIGINAL_TABLES.format(key="id TEXT PRIMARY KEY" if oldest else newer_key))
        for n, memory in enumerate(memories):
            usual = {"layer": 1, "created_at": f"2025-01-01T09:00:{n % 60:02}.250000+00:00"}
            insert(db, "memories", usual | memory)
        sources = json.dumps(["note-a", "note-b", "deleted"])
        insert(db, "compression_log", {"id": "log", "source_ids": sources, "result_id": "fact"})
        for entity in ({"name": "Noor", "entity_type": "person"}, *entities):
            insert(db, "entities", {"id": entity["name"], **entity})
    return path


def exported(ctx):
    return list(rows.all_rows(ctx.db))


def column(ctx, field="content"):
    return [row.get(field) for row in exported(ctx)]


def by_id(ctx):
    return {row["id"]: row for row in exported(ctx)}


def repository(folder, remote=None):
    (folder / ".git").mkdir(parents=True)
    (folder / ".git/config").write_text(f'[remote "origin"]\nurl = {remote}\n' if remote else "")
    return folder
