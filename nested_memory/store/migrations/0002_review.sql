-- What awaits the user's yes or no. A settled item stays, so that it is not raised again.
CREATE TABLE review (
    id         TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    memory_id  TEXT REFERENCES memories (id) ON DELETE CASCADE,
    other_id   TEXT REFERENCES memories (id) ON DELETE CASCADE,
    text       TEXT NOT NULL,
    created_at TEXT NOT NULL,
    verdict    TEXT
) WITHOUT ROWID;
CREATE INDEX review_by_memory ON review (memory_id);
CREATE INDEX review_by_other ON review (other_id);
CREATE INDEX review_open ON review (kind, created_at) WHERE verdict IS NULL;
