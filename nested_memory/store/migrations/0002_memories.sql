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
