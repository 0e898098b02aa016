-- Model calls and tokens. Days are local.
CREATE TABLE usage (
    day           TEXT PRIMARY KEY,
    calls         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL
) WITHOUT ROWID;
