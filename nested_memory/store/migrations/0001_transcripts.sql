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
