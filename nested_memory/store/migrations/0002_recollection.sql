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
