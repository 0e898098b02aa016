-- Which memories are tied to a path: by their `files`, by naming it, or through a rename.
CREATE TABLE ties (
    seq        INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    path       TEXT NOT NULL,
    named      INTEGER NOT NULL,  -- 0 if the memory's exchange or commit only changed the file
    project    TEXT NOT NULL,
    created_at TEXT NOT NULL,
    PRIMARY KEY (seq, path)
) WITHOUT ROWID;
CREATE INDEX ties_by_path ON ties (path, project, named, created_at);

CREATE TRIGGER memory_tied AFTER INSERT ON memories WHEN new.files != '[]' BEGIN
    INSERT OR IGNORE INTO ties
    SELECT new.seq, value, new.origin NOT IN ('conversation', 'commit'), new.project, new.created_at
    FROM json_each(new.files);
END;

CREATE TRIGGER memory_retied AFTER UPDATE OF project, files ON memories BEGIN
    UPDATE ties SET project = new.project WHERE seq = new.seq;
    INSERT OR IGNORE INTO ties
    SELECT new.seq, value, new.origin NOT IN ('conversation', 'commit'), new.project, new.created_at
    FROM json_each(new.files);
END;

-- The worktrees that the worker has checked. store/checkouts.py explains the columns.
CREATE TABLE checkouts (
    id      INTEGER PRIMARY KEY,
    root    BLOB NOT NULL UNIQUE,
    project TEXT NOT NULL,
    branch  TEXT NOT NULL DEFAULT '',
    head    TEXT NOT NULL DEFAULT '',
    seq     INTEGER NOT NULL DEFAULT 0,
    history TEXT NOT NULL DEFAULT ''
);

-- How a memory stands in a checkout. One whose code is where it was has no row.
CREATE TABLE drift (
    seq      INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    checkout INTEGER NOT NULL REFERENCES checkouts ON DELETE CASCADE,
    outdated TEXT NOT NULL,  -- the reason, or ''
    moved    TEXT NOT NULL,  -- a JSON object from old paths to new ones
    PRIMARY KEY (seq, checkout)
) WITHOUT ROWID;

-- The branches that memories come from. The tip is kept, since a merged branch is often deleted.
CREATE TABLE branches (
    checkout INTEGER NOT NULL REFERENCES checkouts ON DELETE CASCADE,
    name     TEXT NOT NULL,
    tip      TEXT NOT NULL,
    merged   INTEGER NOT NULL,
    PRIMARY KEY (checkout, name)
) WITHOUT ROWID;
CREATE INDEX memories_by_branch ON memories (project, branch) WHERE branch != '';

-- The paths and symbols that a memory names. store/anchors.py explains the columns.
CREATE TABLE anchors (
    seq     INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    path    TEXT NOT NULL,
    seen_at TEXT NOT NULL,
    PRIMARY KEY (seq, kind, name)
) WITHOUT ROWID;

-- The words in each version of a file of code. store/blobs.py explains the columns.
CREATE TABLE blobs (
    project TEXT NOT NULL,
    hash    TEXT NOT NULL,
    used    BLOB NOT NULL,
    defined BLOB NOT NULL,
    UNIQUE (project, hash)
);

-- The commits that were kept as memories. store/commits.py explains the columns.
CREATE TABLE commits (
    project   TEXT NOT NULL,
    hash      TEXT NOT NULL,
    message   BLOB NOT NULL,
    subject   BLOB NOT NULL,
    memory_id TEXT REFERENCES memories (id) ON DELETE SET NULL,
    UNIQUE (project, hash)
);
CREATE INDEX commits_by_message ON commits (project, message);
CREATE INDEX commits_by_subject ON commits (project, subject);
CREATE INDEX commits_by_memory ON commits (memory_id);

-- The commit memories that are history only because their commit was dropped from its branch.
CREATE TABLE dropped_commits (
    memory_id TEXT PRIMARY KEY REFERENCES memories (id) ON DELETE CASCADE
) WITHOUT ROWID;

-- A trunk's commits that another branch reverts. They hold wherever that branch is not merged.
CREATE TABLE branch_reverts (
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    revert_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    PRIMARY KEY (memory_id, revert_id)
) WITHOUT ROWID;
CREATE INDEX branch_reverts_by_revert ON branch_reverts (revert_id);
