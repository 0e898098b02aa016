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
