-- What was forgotten, so that no import and no other machine brings it back. A key holds no text.
CREATE TABLE tombstones (key TEXT PRIMARY KEY, unsent INTEGER NOT NULL DEFAULT 1) WITHOUT ROWID;
CREATE INDEX tombstones_unsent ON tombstones (key) WHERE unsent;
