-- model.py explains the columns. Times are UTC text of one width; the global project is ''.
CREATE TABLE memories (
    seq           INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    layer         INTEGER NOT NULL CHECK (layer BETWEEN 1 AND 4),
    project       TEXT NOT NULL,
    source        TEXT NOT NULL,
    importance    REAL NOT NULL CHECK (importance BETWEEN 0 AND 1),
    created_at    TEXT NOT NULL,
    status        TEXT NOT NULL CHECK (status IN ('current', 'superseded')),
    superseded_by TEXT,
    pinned        INTEGER NOT NULL,
    stale         INTEGER NOT NULL,
    reconciled    INTEGER NOT NULL,
    digested_at   TEXT,
    digested_by   TEXT,
    tags          TEXT NOT NULL,
    cues          TEXT NOT NULL,
    content       TEXT NOT NULL,
    pending       INTEGER GENERATED ALWAYS AS
        (status = 'current' AND NOT stale AND layer < 4 AND digested_at IS NULL)
);
CREATE INDEX memories_by_time ON memories (project, layer, created_at) WHERE status = 'current';
CREATE INDEX memories_pending ON memories (project, layer, created_at) WHERE pending;
CREATE INDEX memories_pinned ON memories (project) WHERE pinned;
CREATE INDEX memories_by_successor ON memories (superseded_by) WHERE superseded_by IS NOT NULL;

-- By id and with no foreign key, so that an import may name a source before it arrives.
CREATE TABLE derivations (
    memory_id TEXT NOT NULL,
    source_id TEXT NOT NULL,
    PRIMARY KEY (memory_id, source_id)
) WITHOUT ROWID;
CREATE INDEX derivations_by_source ON derivations (source_id);

CREATE TABLE entities (
    id   INTEGER PRIMARY KEY,
    key  TEXT NOT NULL UNIQUE,  -- the name without case
    name TEXT NOT NULL,
    type TEXT NOT NULL
);
CREATE TABLE mentions (
    entity INTEGER NOT NULL REFERENCES entities,
    seq    INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (entity, seq)
) WITHOUT ROWID;
CREATE INDEX mentions_by_memory ON mentions (seq);

-- Triggers keep `tags` and `counts`, so that neither a filter nor `stats` reads every memory.
CREATE TABLE tags (
    tag TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (tag, seq)
) WITHOUT ROWID;
CREATE TABLE counts (
    project    TEXT NOT NULL,
    layer      INTEGER NOT NULL,
    total      INTEGER NOT NULL,
    current    INTEGER NOT NULL,
    pending    INTEGER NOT NULL,
    PRIMARY KEY (project, layer)
) WITHOUT ROWID;

CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
    INSERT INTO tags SELECT DISTINCT value, new.seq FROM json_each(new.tags);
    INSERT INTO counts VALUES (new.project, new.layer, 1, new.status = 'current', new.pending)
    ON CONFLICT (project, layer) DO UPDATE SET
        total = total + 1,
        current = current + excluded.current,
        pending = pending + excluded.pending;
END;

CREATE TRIGGER memory_changed
AFTER UPDATE OF project, layer, status, stale, digested_at ON memories BEGIN
    UPDATE counts SET
        total = total - 1,
        current = current - (old.status = 'current'),
        pending = pending - old.pending
    WHERE project = old.project AND layer = old.layer;
    INSERT INTO counts VALUES (new.project, new.layer, 1, new.status = 'current', new.pending)
    ON CONFLICT (project, layer) DO UPDATE SET
        total = total + 1,
        current = current + excluded.current,
        pending = pending + excluded.pending;
    DELETE FROM counts WHERE project = old.project AND total = 0;
END;

CREATE TRIGGER memory_retagged AFTER UPDATE OF tags ON memories BEGIN
    DELETE FROM tags WHERE seq = old.seq AND tag IN (SELECT value FROM json_each(old.tags));
    INSERT INTO tags SELECT DISTINCT value, new.seq FROM json_each(new.tags);
END;

CREATE TRIGGER memory_deleted AFTER DELETE ON memories BEGIN
    DELETE FROM tags WHERE seq = old.seq AND tag IN (SELECT value FROM json_each(old.tags));
    DELETE FROM derivations WHERE memory_id = old.id OR source_id = old.id;
    UPDATE counts SET
        total = total - 1,
        current = current - (old.status = 'current'),
        pending = pending - old.pending
    WHERE project = old.project AND layer = old.layer;
    DELETE FROM counts WHERE project = old.project AND total = 0;
END;

-- Small facts about the database itself.
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- What the user should know about. Messages hold ids, never memory text.
CREATE TABLE warnings (
    key     TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    message TEXT NOT NULL
) WITHOUT ROWID;
