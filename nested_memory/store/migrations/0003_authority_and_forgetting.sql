-- Format 3. The temporary table `upgrade` holds the format from which this run started.


-- ==== Who did it ====

-- model.py explains the columns.
ALTER TABLE memories ADD COLUMN pinned_by TEXT NOT NULL DEFAULT 'user';
ALTER TABLE memories ADD COLUMN quote TEXT NOT NULL DEFAULT '';
ALTER TABLE memories ADD COLUMN quote_found INTEGER NOT NULL DEFAULT 0;
CREATE INDEX memories_awaiting_quote ON memories (created_at)
    WHERE quote != '' AND NOT quote_found AND status = 'current';

ALTER TABLE undo ADD COLUMN actor TEXT NOT NULL DEFAULT 'user';

-- Format 2 recorded who wrote a memory, but not who pinned it. A pin on the agent's own text is
-- taken for the agent's until the user confirms it. In format 1, every author counts as the agent.
UPDATE memories SET pinned_by = 'agent'
WHERE pinned AND origin = 'agent' AND (SELECT from_format FROM upgrade) = 2;
INSERT INTO review
SELECT lower(hex(randomblob(8))), 'pin', id, NULL, '', created_at, NULL FROM memories
WHERE pinned AND pinned_by = 'agent' AND status = 'current';

-- Format 1 did not record who wrote a fact. The user is asked about each that was added directly.
INSERT INTO review
SELECT lower(hex(randomblob(8))), 'author', id, NULL, '', created_at, NULL FROM memories
WHERE layer > 1 AND origin = 'agent' AND NOT pinned AND status = 'current'
    AND (SELECT from_format FROM upgrade) = 1;

-- Format 2 marked a rule in the user's own words by its importance, which an agent could raise.
UPDATE memories SET quote = content, quote_found = 1
WHERE origin = 'conversation' AND layer > 1 AND importance >= 0.8 AND NOT guess;


-- ==== Forgetting ====

ALTER TABLE tombstones DROP COLUMN was_current;
-- For a note that only lost some words, the id of what is left of it.
ALTER TABLE tombstones ADD COLUMN remainder TEXT;
-- Whether the sync remote's history may still hold the forgotten text.
ALTER TABLE tombstones ADD COLUMN in_remote INTEGER NOT NULL DEFAULT 0;
UPDATE tombstones SET in_remote = 1 WHERE EXISTS (SELECT 1 FROM sync_remote);
CREATE INDEX tombstones_in_remote ON tombstones (key) WHERE in_remote;

-- The backups keep what an earlier release forgot, until the worker's next scrub.
INSERT OR REPLACE INTO meta SELECT 'unscrubbed', 'format 3' WHERE EXISTS (SELECT 1 FROM tombstones);

-- The copies that the user asked for. A forget names those that were made after its memory.
CREATE TABLE user_copies (name TEXT PRIMARY KEY, last_seq INTEGER NOT NULL) WITHOUT ROWID;

-- Where the prompts with private words begin, as a JSON array. The words are never stored.
ALTER TABLE transcripts ADD COLUMN private_prompts TEXT NOT NULL DEFAULT '[]';
-- Earlier releases did not note them, so each transcript is read once more. No turn is kept twice.
DELETE FROM transcripts;


-- ==== Projects ====

ALTER TABLE places ADD COLUMN inode TEXT NOT NULL DEFAULT '';


-- ==== Imports ====

-- A line's place in its Markdown file when that was last imported, or NULL if it was gone by then.
ALTER TABLE imported_files ADD COLUMN position INTEGER DEFAULT 0;


-- ==== Sync ====

-- When each field that a person can change was last changed. `changed_at` covers the others.
ALTER TABLE sync_changes ADD COLUMN field_times TEXT NOT NULL DEFAULT '{}';

UPDATE sync_unsettled SET other = event, event = 'carried' WHERE event IN ('pinned', 'project');

DROP TRIGGER sync_touch;
CREATE TRIGGER sync_touch INSTEAD OF INSERT ON sync_touched BEGIN
    INSERT INTO sync_changes (seq, changed_at)
    SELECT seq, CAST((julianday() - 2440587.5) * 86400000 AS INTEGER) FROM memories WHERE id = new.id
    ON CONFLICT (seq) DO UPDATE SET changed_at = excluded.changed_at;
END;

DROP TRIGGER sync_changed;
CREATE TRIGGER sync_changed AFTER UPDATE ON memories WHEN EXISTS (SELECT 1 FROM sync_remote)
BEGIN
    INSERT INTO sync_touched VALUES (new.id);
    UPDATE sync_changes SET field_times = json_patch(field_times, (
        SELECT json_group_object(column1, (julianday() - 2440587.5) * 86400000) FROM (VALUES
            ('tags', old.tags != new.tags),
            ('importance', old.importance != new.importance),
            ('pinned', old.pinned != new.pinned OR old.pinned_by != new.pinned_by),
            ('muted', old.muted != new.muted),
            ('project', old.project != new.project),
            ('layer', old.layer != new.layer),
            ('status', old.superseded_by IS NOT new.superseded_by OR old.status != new.status)
        ) WHERE column2
    )) WHERE seq = new.seq;
END;


-- ==== What format 1 left undone ====

-- database.py does this part, as soon as the index is built.
INSERT OR IGNORE INTO meta SELECT 'unfinished_upgrade', 1 FROM meta WHERE key GLOB 'unchecked_*';
DELETE FROM meta WHERE key GLOB 'unchecked_*';


-- ==== The queue ====

-- Messages name their tasks as earlier releases did. A worker sends new ones from the ledger.
DELETE FROM task;
DELETE FROM schedule;

INSERT INTO meta SELECT 'schedule.' || column1, value
FROM meta, (VALUES ('nightly'), ('weekly'), ('monthly')) WHERE key = 'schedule.last_run';
DELETE FROM meta WHERE key = 'schedule.last_run';


-- ==== What is told ====

CREATE INDEX memories_muted ON memories (seq) WHERE muted;

ALTER TABLE memories ADD COLUMN commands TEXT NOT NULL DEFAULT '[]';
ALTER TABLE memories ADD COLUMN times INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN until TEXT NOT NULL DEFAULT '';
ALTER TABLE memories ADD COLUMN before TEXT NOT NULL DEFAULT '[]';
ALTER TABLE memories ADD COLUMN unless_ran TEXT NOT NULL DEFAULT '[]';
CREATE INDEX memories_ending ON memories (until) WHERE until != '' AND status = 'current';
CREATE INDEX memories_of_user ON memories (project, times, created_at)
    WHERE layer > 1 AND (quote_found OR origin = 'user') AND status = 'current';
CREATE INDEX memories_habits ON memories (project) WHERE layer = 3 AND times > 0;

UPDATE memories SET times = said.times FROM (
    SELECT memory_id, count(DISTINCT conversation) AS times
    FROM derivations JOIN memories ON id = source_id WHERE conversation != '' GROUP BY memory_id
) AS said WHERE id = said.memory_id AND layer = 2;

-- Whether nothing on HEAD has touched what an unmerged branch changed.
ALTER TABLE branches ADD COLUMN unused INTEGER NOT NULL DEFAULT 0;
UPDATE checkouts SET head = '' WHERE id IN (SELECT checkout FROM branches WHERE NOT merged);


-- ==== The journal ====

ALTER TABLE memories ADD COLUMN made TEXT NOT NULL DEFAULT '[]';
ALTER TABLE memories ADD COLUMN uncommitted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN todos TEXT NOT NULL DEFAULT '[]';
UPDATE memories SET todos = listed.items FROM (
    SELECT (SELECT max(seq) FROM memories WHERE conversation = c.id AND conversation != '') AS last,
        json_group_array('[ ] ' || replace(key, 'item ', '') || '. ' || value) AS items
    FROM conversations c, json_each(c.todos) GROUP BY c.id
) AS listed WHERE seq = listed.last;

DROP TRIGGER exchange_deleted;
ALTER TABLE conversations RENAME TO former_conversations;
-- store/conversations.py explains the columns. One that moves to another project has a row in each.
CREATE TABLE conversations (
    id         TEXT NOT NULL,
    project    TEXT NOT NULL,
    branch     TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ended_at   TEXT NOT NULL,
    scripted   INTEGER NOT NULL,
    acted      INTEGER NOT NULL,
    head       TEXT NOT NULL,
    PRIMARY KEY (id, project)
) WITHOUT ROWID;
INSERT INTO conversations
SELECT conversation, m.project, coalesce(former.branch, max(m.branch)), min(created_at),
    max(created_at), min(origin = 'agent'), max(files != '[]' OR m.todos != '[]'), coalesce(head, '')
FROM memories m LEFT JOIN former_conversations former ON former.id = conversation
WHERE conversation != '' AND layer = 1 GROUP BY conversation, m.project;
DROP TABLE former_conversations;
CREATE INDEX conversations_by_end ON conversations (project, ended_at);
CREATE INDEX conversations_by_branch ON conversations (project, branch, scripted, ended_at);

DROP TRIGGER memory_tied;
CREATE TRIGGER memory_tied AFTER INSERT ON memories WHEN new.files != '[]' BEGIN
    INSERT OR IGNORE INTO ties
    SELECT new.seq, value, new.origin NOT IN ('conversation', 'commit') AND new.conversation = '',
        new.project, new.created_at
    FROM json_each(new.files);
END;

-- A to-do or a commit's subject may repeat what is forgotten.
CREATE TRIGGER exchange_deleted AFTER DELETE ON memories WHEN old.conversation != '' BEGIN
    UPDATE memories SET todos = '[]', made = '[]' WHERE conversation = old.conversation
        AND conversation != '' AND (todos != '[]' OR made != '[]');
    DELETE FROM conversations WHERE id = old.conversation AND NOT EXISTS (
        SELECT 1 FROM memories WHERE conversation = old.conversation AND conversation != '');
END;


-- ==== Commands ====

CREATE INDEX memories_reminding ON memories (seq) WHERE before != '[]' AND status = 'current';

-- The line on how a project is tested and built is no longer kept up to date.
UPDATE memories SET status = 'superseded'
WHERE source = 'commands:routines' AND origin = 'commands' AND NOT pinned;
DROP TRIGGER lesson_deleted;
CREATE TRIGGER lesson_deleted AFTER DELETE ON memories WHEN old.source GLOB 'commands:*' BEGIN
    INSERT OR IGNORE INTO forgotten_lessons VALUES (old.project, substr(old.source, 10));
    DELETE FROM incidents WHERE project = old.project AND key = substr(old.source, 10);
END;
DROP TRIGGER commands_source_deleted;
CREATE TRIGGER commands_source_deleted AFTER DELETE ON memories WHEN old.source != '' BEGIN
    DELETE FROM incidents WHERE source = old.source AND evidence IN ('', old.id);
END;
DROP TABLE routines;


-- ==== Processes of earlier releases ====

-- Release 1.0 does not check the format of a file that it has open. Its worker ends when it cannot
-- read the ledger, and its server cannot write without a function that connection.py defines.
ALTER TABLE jobs RENAME COLUMN obstacle TO wait_reason;

CREATE TRIGGER guard_insert BEFORE INSERT ON memories
BEGIN SELECT "nested-memory was upgraded, so restart this program"(); END;
CREATE TRIGGER guard_update BEFORE UPDATE ON memories
BEGIN SELECT "nested-memory was upgraded, so restart this program"(); END;
CREATE TRIGGER guard_delete BEFORE DELETE ON memories
BEGIN SELECT "nested-memory was upgraded, so restart this program"(); END;
CREATE TRIGGER guard_enqueue BEFORE INSERT ON jobs
BEGIN SELECT "nested-memory was upgraded, so restart this program"(); END;
