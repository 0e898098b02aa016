-- The memories that each Markdown file held when it was last imported.
CREATE TABLE imported_files (
    file TEXT NOT NULL,
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    PRIMARY KEY (file, memory_id)
) WITHOUT ROWID;
CREATE INDEX imported_files_by_memory ON imported_files (memory_id);
