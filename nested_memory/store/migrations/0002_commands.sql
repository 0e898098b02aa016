-- Each time that an agent's command failed by its form, its tool or its environment.
-- store/commands.py explains the columns.
CREATE TABLE incidents (
    id       INTEGER PRIMARY KEY,
    project  TEXT NOT NULL,
    key      TEXT NOT NULL,
    kind     TEXT NOT NULL,
    form     BLOB NOT NULL,
    source   TEXT NOT NULL,
    agent    TEXT NOT NULL,
    at       TEXT NOT NULL,
    folder   TEXT NOT NULL,
    command  TEXT NOT NULL,
    error    TEXT NOT NULL,
    chances  INTEGER NOT NULL,
    remedy   TEXT NOT NULL,
    likeness REAL NOT NULL,
    evidence TEXT NOT NULL,
    closed   INTEGER NOT NULL DEFAULT 0  -- the failing form has worked since
);
CREATE INDEX incidents_by_key ON incidents (project, key, at);
CREATE INDEX incidents_by_form ON incidents (form) WHERE NOT closed;
CREATE INDEX incidents_by_source ON incidents (source, agent);

-- The commands with which each of the latest conversations tested, linted or built.
CREATE TABLE routines (
    project TEXT NOT NULL,
    purpose TEXT NOT NULL,
    command TEXT NOT NULL,
    source  TEXT NOT NULL,
    at      TEXT NOT NULL,
    PRIMARY KEY (project, purpose, command, source)
) WITHOUT ROWID;
CREATE INDEX routines_by_source ON routines (source);

CREATE TABLE forgotten_lessons (
    project TEXT NOT NULL,
    key     TEXT NOT NULL,
    PRIMARY KEY (project, key)
) WITHOUT ROWID;

-- A lesson's source is 'commands:' and its key.
CREATE INDEX memories_by_lesson ON memories (source) WHERE source GLOB 'commands:*';

CREATE TRIGGER lesson_deleted AFTER DELETE ON memories WHEN old.source GLOB 'commands:*' BEGIN
    INSERT OR IGNORE INTO forgotten_lessons VALUES (old.project, substr(old.source, 10));
    DELETE FROM incidents WHERE project = old.project AND key = substr(old.source, 10);
    DELETE FROM routines WHERE project = old.project AND old.source = 'commands:routines';
END;

-- Forgetting any part of a conversation takes along the commands that were kept of it.
CREATE TRIGGER commands_source_deleted AFTER DELETE ON memories WHEN old.source != '' BEGIN
    DELETE FROM incidents WHERE source = old.source AND evidence IN ('', old.id);
    DELETE FROM routines WHERE source = old.source;
END;
