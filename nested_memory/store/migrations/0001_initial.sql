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

-- Work for distillation, besides what is pending.
CREATE INDEX memories_unreconciled ON memories (project, created_at)
    WHERE NOT reconciled AND status = 'current';
CREATE INDEX memories_digested_offline ON memories (project, created_at)
    WHERE digested_by = 'offline' AND status = 'current';
CREATE INDEX memories_stale ON memories (project, layer) WHERE stale AND status = 'current';

-- Inputs that a reply failed once. Each gets one more request, in a batch of `batch_size` at most.
CREATE TABLE repairs (
    seq        INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    to_layer   INTEGER NOT NULL,
    problem    TEXT NOT NULL,  -- a code, never text from a memory or a reply
    batch_size INTEGER NOT NULL,
    PRIMARY KEY (seq, to_layer)
) WITHOUT ROWID;

-- Memories that were written directly and confirmed later: they have sources, but stand without.
CREATE TABLE firsthand (id TEXT PRIMARY KEY REFERENCES memories (id) ON DELETE CASCADE) WITHOUT ROWID;

-- Digests of the turns that capture has dealt with. They outlive the notes made from them,
-- so that a forgotten note does not come back with the next reading of its transcript.
CREATE TABLE captured_turns (digest BLOB PRIMARY KEY) WITHOUT ROWID;

-- How far each transcript has been read, and a digest of the bytes just before that point.
CREATE TABLE transcripts (
    path        BLOB PRIMARY KEY,
    position    INTEGER NOT NULL,
    fingerprint BLOB NOT NULL
) WITHOUT ROWID;

-- The briefing reads the most important memories of the upper layers at every start.
CREATE INDEX memories_by_importance ON memories (project, layer, importance, created_at)
    WHERE status = 'current' AND layer != 1;

-- Model calls and tokens. Days are local.
CREATE TABLE usage (
    day           TEXT PRIMARY KEY,
    calls         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL
) WITHOUT ROWID;

-- The ledger. job.py explains the columns.
CREATE TABLE jobs (
    seq           INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    kind          TEXT NOT NULL,
    project       TEXT,
    args          TEXT NOT NULL,
    automatic     INTEGER NOT NULL,
    status        TEXT NOT NULL CHECK (status IN ('queued', 'running', 'done', 'failed')),
    done          INTEGER NOT NULL,
    total         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    created_at    TEXT NOT NULL,
    due_at        TEXT,
    finished_at   TEXT,
    obstacle      TEXT,
    retries       INTEGER NOT NULL,
    crashes       INTEGER NOT NULL,
    stepping      INTEGER NOT NULL,
    error         TEXT,
    hint          TEXT,
    result        TEXT NOT NULL
);
CREATE INDEX jobs_by_end ON jobs (finished_at);

CREATE TABLE job_events (
    seq    INTEGER PRIMARY KEY,
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    event  TEXT NOT NULL
);
CREATE INDEX job_events_by_job ON job_events (job_id);

-- Huey's tables, as Huey would make them. They are here so that enqueueing never runs DDL.
CREATE TABLE task (
    id       INTEGER NOT NULL PRIMARY KEY,
    queue    TEXT NOT NULL,
    data     BLOB NOT NULL,
    priority REAL NOT NULL DEFAULT 0.0
);
CREATE TABLE schedule (
    id        INTEGER NOT NULL PRIMARY KEY,
    queue     TEXT NOT NULL,
    data      BLOB NOT NULL,
    timestamp REAL NOT NULL
);
CREATE TABLE kv (
    queue TEXT NOT NULL,
    key   TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (queue, key)
);
