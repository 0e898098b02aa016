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
