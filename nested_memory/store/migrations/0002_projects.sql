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
