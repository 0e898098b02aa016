-- What was forgotten, so that no import and no other machine brings it back. A key holds no text.
CREATE TABLE tombstones (
    key         TEXT PRIMARY KEY,
    unsent      INTEGER NOT NULL DEFAULT 1,
    was_current INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX tombstones_unsent ON tombstones (key) WHERE unsent;

-- The tables below stay empty until the user names a remote.

-- Memories that changed here since sync last looked, and when, in milliseconds.
CREATE TABLE sync_changes (
    seq        INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    changed_at INTEGER NOT NULL
);

-- Each memory as sync last saw it, without its content, and whether the remote lacks that.
CREATE TABLE sync_records (
    seq    INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    record TEXT NOT NULL,
    unsent INTEGER NOT NULL
);
CREATE INDEX sync_records_unsent ON sync_records (seq) WHERE unsent;

-- The remote's files that are not merged yet. One with a problem is tried again at each sync.
CREATE TABLE sync_inbox (path TEXT PRIMARY KEY, blob TEXT NOT NULL, problem TEXT) WITHOUT ROWID;

-- Merged memories whose consequences wait until every file is in. store/sync.py explains the events.
CREATE TABLE sync_unsettled (
    seq   INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    event TEXT NOT NULL,
    other TEXT NOT NULL,
    PRIMARY KEY (seq, event, other)
) WITHOUT ROWID;

CREATE INDEX memories_claimed_elsewhere ON memories (digested_at) WHERE digested_by = 'elsewhere';

-- Inserting a memory's id into this view notes a change. No writer has to know about sync.
CREATE VIEW sync_touched (id) AS SELECT NULL;
CREATE TRIGGER sync_touch INSTEAD OF INSERT ON sync_touched BEGIN
    INSERT INTO sync_changes
    SELECT seq, CAST((julianday() - 2440587.5) * 86400000 AS INTEGER) FROM memories WHERE id = new.id
    ON CONFLICT (seq) DO UPDATE SET changed_at = excluded.changed_at;
END;
CREATE VIEW sync_remote AS SELECT value FROM meta WHERE key = 'sync.remote';

CREATE TRIGGER sync_added AFTER INSERT ON memories WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.id); END;

CREATE TRIGGER sync_changed AFTER UPDATE ON memories WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.id); END;

CREATE TRIGGER sync_linked AFTER INSERT ON derivations WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.memory_id); END;

CREATE TRIGGER sync_relinked AFTER UPDATE ON derivations WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.memory_id); END;

CREATE TRIGGER sync_unlinked AFTER DELETE ON derivations WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (old.memory_id); END;

CREATE TRIGGER sync_overrode AFTER INSERT ON overrides WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.memory_id); END;

CREATE TRIGGER sync_repeated AFTER INSERT ON repeats WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.memory_id); END;

CREATE TRIGGER sync_confirmed AFTER INSERT ON firsthand WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.id); END;

CREATE TRIGGER sync_mentioned AFTER INSERT ON mentions WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched SELECT id FROM memories WHERE seq = new.seq; END;

CREATE TRIGGER sync_reviewed AFTER UPDATE ON review WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN INSERT INTO sync_touched VALUES (new.other_id); END;
