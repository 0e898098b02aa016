-- Format 2. Released migrations never change: a later change is a new numbered file.


-- ==== Origins: where each memory came from ====

-- Where a memory came from. model.py explains the columns.
ALTER TABLE memories ADD COLUMN origin TEXT NOT NULL DEFAULT 'agent';
ALTER TABLE memories ADD COLUMN conversation TEXT NOT NULL DEFAULT '';
ALTER TABLE memories ADD COLUMN branch TEXT NOT NULL DEFAULT '';
ALTER TABLE memories ADD COLUMN files TEXT NOT NULL DEFAULT '[]';
ALTER TABLE memories ADD COLUMN reply_start INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN guess INTEGER NOT NULL DEFAULT 0;

-- Format 1 did not record who wrote a memory directly. It stays the agent's, which claims less.
UPDATE memories SET origin = 'file'
WHERE source IN ('claude-mem', 'mcp-server-memory') OR source LIKE '%.md';
UPDATE memories SET origin = 'conversation', conversation = substr(source, instr(source, ':') + 1)
WHERE layer = 1 AND (source GLOB 'claude-code:*' OR source GLOB 'openclaw:*');
UPDATE memories SET origin = 'conversation' WHERE layer = 1 AND source IN ('claude-code', 'openclaw');
UPDATE memories SET origin = 'model'
WHERE id IN (SELECT memory_id FROM derivations) AND id NOT IN firsthand AND layer > 1;

-- A fact in a note's very words has that note's origin.
UPDATE memories AS fact SET origin = coalesce((
    SELECT note.origin FROM derivations JOIN memories note ON note.id = source_id
    WHERE memory_id = fact.id AND note.content = fact.content
    ORDER BY note.origin = 'conversation'
), origin) WHERE origin = 'model' AND layer = 2;

-- Format 1 kept typed prompts at importance 0.3 and replies at 0.2, and promoted them by keyword.
UPDATE memories AS fact SET guess = 1
WHERE origin = 'conversation' AND layer = 2 AND NOT pinned AND EXISTS (
    SELECT 1 FROM derivations JOIN memories note ON note.id = source_id
    WHERE memory_id = fact.id AND note.content = fact.content
        AND (note.digested_by IS NOT 'model' OR note.importance <= 0.3)
);

CREATE INDEX memories_by_conversation ON memories (conversation, created_at) WHERE conversation != '';


-- ==== Conversations and followed files ====

-- Format 1 kept a prompt and its reply as two notes, the prompt at importance 0.3.
UPDATE memories SET reply_start = length(content)
WHERE origin = 'conversation' AND layer = 1 AND importance = 0.3 AND cues = '[]'
    AND content NOT GLOB 'Assistant: *';

-- Where each captured conversation stands, for the handoff.
CREATE TABLE conversations (
    id       TEXT PRIMARY KEY,
    project  TEXT NOT NULL,
    branch   TEXT NOT NULL,
    ended_at TEXT NOT NULL,
    head     TEXT NOT NULL,  -- the commit that was checked out then, if known
    scripted INTEGER NOT NULL,
    todos    TEXT NOT NULL   -- the open ones, as a JSON object
) WITHOUT ROWID;
CREATE INDEX conversations_by_end ON conversations (project, ended_at);
CREATE TRIGGER exchange_deleted AFTER DELETE ON memories WHEN old.conversation != '' BEGIN
    UPDATE conversations SET todos = '{}' WHERE id = old.conversation;
    DELETE FROM conversations WHERE id = old.conversation AND NOT EXISTS (
        SELECT 1 FROM memories WHERE conversation = old.conversation AND conversation != '');
END;

-- Each passage of a followed file. A row outlives its memory, so that a forgotten one stays away.
CREATE TABLE followed (
    path      TEXT NOT NULL,
    digest    BLOB NOT NULL,
    memory_id TEXT NOT NULL,
    PRIMARY KEY (path, digest)
) WITHOUT ROWID;
CREATE INDEX followed_by_memory ON followed (memory_id);

-- A guess must not reach L3 as a fact.
UPDATE memories SET digested_at = created_at, digested_by = 'excluded' WHERE guess AND pending;

-- The next worker judges the guesses again.
INSERT INTO meta SELECT 'unchecked_guesses', '1' WHERE EXISTS (SELECT 1 FROM memories WHERE guess);

CREATE INDEX memories_written ON memories (project, layer, created_at)
    WHERE pending AND origin IN ('user', 'agent');


-- ==== Corrections ====

-- A memory that repeats a value which was corrected or forgotten, though it was not distilled from
-- it. `original_id` held the value, and `correction_id` holds the current one. Either may be gone.
CREATE TABLE repeats (
    memory_id     TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    original_id   TEXT REFERENCES memories (id) ON DELETE SET NULL,
    correction_id TEXT REFERENCES memories (id) ON DELETE SET NULL
);
CREATE INDEX repeats_by_memory ON repeats (memory_id);
CREATE INDEX repeats_by_original ON repeats (original_id);
CREATE INDEX repeats_by_correction ON repeats (correction_id);

-- A project's memory that takes the place of a global one, in that project only.
CREATE TABLE overrides (
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    global_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    PRIMARY KEY (memory_id, global_id)
) WITHOUT ROWID;
CREATE INDEX overrides_by_global ON overrides (global_id);

-- The memories that a warning is about. Format 1 named them only in its key and message.
ALTER TABLE warnings ADD COLUMN memory_id TEXT;
ALTER TABLE warnings ADD COLUMN other_id TEXT;
ALTER TABLE warnings ADD COLUMN expires_at TEXT;
UPDATE warnings SET
    key = 'conflict:' || substr(key, 8),
    memory_id = substr(key, 8),
    other_id = (SELECT id FROM memories WHERE instr(message, 'newer ' || substr(id, 1, 8) || '.'))
WHERE key LIKE 'memory:%';

-- Format 1 did not record repeats. The next compress job looks for them.
INSERT INTO meta SELECT 'unchecked_history', '1'
WHERE EXISTS (SELECT 1 FROM memories WHERE status = 'superseded');


-- ==== Replies that failed the checks ====

-- The memories that the checks refused, as JSON, to be shown in the second request.
ALTER TABLE repairs ADD COLUMN refused TEXT NOT NULL DEFAULT '[]';

-- A refused text may quote any memory that the model was shown, so none outlives a forget.
CREATE TRIGGER repairs_forget AFTER DELETE ON memories BEGIN
    UPDATE repairs SET refused = '[]' WHERE refused != '[]';
END;


-- ==== Review ====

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


-- ==== Mute and undo ====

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


-- ==== Lessons from commands ====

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


-- ==== Imports ====

-- The memories that each imported file brought. For Markdown, those that it held when last imported.
CREATE TABLE imported_files (
    file TEXT NOT NULL,
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    PRIMARY KEY (file, memory_id)
) WITHOUT ROWID;
CREATE INDEX imported_files_by_memory ON imported_files (memory_id);


-- ==== Project identity ====

-- Each folder in which a project has been used. store/places.py explains the columns.
CREATE TABLE places (
    folder       TEXT NOT NULL,
    stamp        TEXT NOT NULL,
    birth        TEXT NOT NULL,
    first_commit TEXT NOT NULL,
    seen_as      TEXT NOT NULL,
    project      TEXT NOT NULL,
    doubt        TEXT NOT NULL,
    PRIMARY KEY (folder, stamp, birth)
) WITHOUT ROWID;

-- The other names of a project. `chosen` is set where the user said so, by a rename or a merge.
CREATE TABLE project_aliases (
    name    TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    chosen  INTEGER NOT NULL
) WITHOUT ROWID;


-- ==== Memory and code: ties, anchors, drift and commits ====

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


-- ==== Forgetting and sync. It comes last, since its triggers watch the tables above ====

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
