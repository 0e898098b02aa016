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
