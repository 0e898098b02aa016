ALTER TABLE memories ADD COLUMN muted INTEGER NOT NULL DEFAULT 0;

-- The user's last steps, so that each can be undone. store/undo.py explains the columns.
CREATE TABLE undo (
    id        INTEGER PRIMARY KEY,
    action    TEXT NOT NULL,
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    item_id   TEXT,
    changes   TEXT NOT NULL,
    created   TEXT NOT NULL
);
CREATE INDEX undo_by_memory ON undo (memory_id);
