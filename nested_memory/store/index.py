"""The search index. It is derived from `memories`, and so lives outside the migrations.

`search_documents` holds each memory as terms, `search_postings` finds documents by term, and
`search_terms` counts them, so that a search knows what a term costs before it reads any.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from nested_memory.model import Memory, Scope
from nested_memory.store import connection
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, to_db_time
from nested_memory.text.display import shown_time

# A term that starts with "@" describes a memory, and never comes from text.
DOCUMENTS = "@documents"
TOTAL_LENGTH = "@length"
NOTABLE = "@notable"
NARRATIVE = "@narrative"
"""An exchange or a commit: a long account of what happened, and no statement."""
STATEMENT = "@statement"
"""Any other memory. With both terms, a filter can read whichever has fewer postings."""
TELLS_WHEN = "@when"
NAMES_SOMETHING = "@names"
QUESTION = "@question"

_TABLES = {
    "search_documents": """CREATE TABLE search_documents (
        seq INTEGER PRIMARY KEY, thread INTEGER NOT NULL, length INTEGER NOT NULL,
        terms TEXT NOT NULL, asked TEXT NOT NULL)""",
    "search_postings": """CREATE VIRTUAL TABLE search_postings USING fts5(
        terms, content=search_documents, content_rowid=seq, detail=none, columnsize=0,
        tokenize="ascii tokenchars '@^=_+#.-'''")""",
    "search_terms": """CREATE TABLE search_terms (
        term TEXT PRIMARY KEY, documents INTEGER NOT NULL) WITHOUT ROWID""",
    # Terms name a project by id, so that `projects.rename` need not index it again. After a
    # rename, two ids may share a name.
    "search_projects": """CREATE TABLE search_projects (
        id INTEGER PRIMARY KEY, project TEXT NOT NULL)""",
}


_SHOWN_TIME = """iif(m.created_at GLOB '*T00:00:00.000000Z',
    strftime('%Y-%m-%dT%H:%M:%S.000000Z', date(m.created_at), '12 hours', 'utc'), m.created_at)"""

Document = tuple[int, int, int, str, str]
"""A memory as the index holds it. A plain tuple, since a search reads many:

seq
thread  the same for the notes of one conversation; 0 for a memory that stands alone
length  in words, without function words
terms   in the order of the text, with a space before and after each
asked   the terms that occur only in questions, in the same form
"""


class Filter(NamedTuple):
    """Which memories a search may return."""

    scope: Scope = None
    layer: int | None = None
    tags: Sequence[str] = ()
    min_importance: float | None = None
    since: datetime | None = None
    until: datetime | None = None
    current: bool = False
    narrative: bool | None = None
    """Only exchanges and commits, or none of them. `Postings` alone applies it."""

    def admits(self, memory: Memory) -> bool:
        return (
            (self.scope is None or memory.project in self.scope)
            and self.layer in (None, memory.layer)
            and all(tag in memory.tags for tag in self.tags)
            and memory.importance >= (self.min_importance or 0)
            and (self.since is None or shown_time(memory.created_at) >= self.since)
            and (self.until is None or shown_time(memory.created_at) <= self.until)
            and (memory.current or not self.current)
        )

    def sql(self) -> tuple[str, list[object]]:
        """Return `admits` as a condition on `memories m`, and its parameters."""
        scoped, projects = in_scope(self.scope, "m.project")
        tagged = "EXISTS (SELECT 1 FROM tags t WHERE tag = ? AND t.seq = m.seq)"
        tests = [
            ("m.layer = ?", self.layer),
            ("m.importance >= ?", self.min_importance),
            (f"{_SHOWN_TIME} >= ?", self.since and to_db_time(self.since)),
            (f"{_SHOWN_TIME} <= ?", self.until and to_db_time(self.until)),
            ("m.status = ?", "current" if self.current else None),
            *((tagged, tag) for tag in self.tags),
        ]
        given = [(test, value) for test, value in tests if value is not None]
        condition = " AND ".join([scoped, *(test for test, _ in given)])
        return condition, [*projects, *(value for _, value in given)]


class Postings:
    """Reads which memories hold a term. The filter applies before any limit does."""

    def __init__(self, db: Database, within: Filter) -> None:
        self._db = db
        self.skipped: set[int] = set()
        """Memories to leave out, though they pass the filter."""
        facets = [tag_term(tag) for tag in within.tags]
        facets += [layer_term(within.layer)] if within.layer else []
        sizes = document_counts(db, [DOCUMENTS, NARRATIVE, STATEMENT, *facets])
        self.size = min(sizes.get(term, 0) for term in [DOCUMENTS, *facets])
        """At most this many memories pass the filter."""
        self._narrowing = "".join(f' AND "{facet}"' for facet in facets)
        if within.scope is not None:
            self._keep_to(within.scope)
        narrative, statements = ({term: sizes.get(term, 0)} for term in (NARRATIVE, STATEMENT))
        if within.narrative:
            self.size = min(self.size, narrative[NARRATIVE])
            self._narrow(narrative, statements)
        elif within.narrative is False:
            self._narrow(statements, narrative)
        # What no term expresses costs a visit to each memory.
        rest = within._replace(scope=None, layer=None, tags=(), narrative=None)
        condition, self._parameters = rest.sql()
        self._join = "" if rest == Filter() else f"JOIN memories m ON seq = p.rowid AND {condition}"

    def matching(self, *groups: Iterable[str], limit: int | None = None) -> list[int]:
        """Return the memories that hold a term of every group; past `limit`, the last stored."""
        if not self.size:
            return []
        if self._narrowing and len(groups) > 1 and not self._occur_together(groups):
            return []  # The filter's postings are the longest, and need not be read.
        expression = _all_of(groups) + self._narrowing
        cut = "" if limit is None else f"ORDER BY p.rowid DESC LIMIT {limit + len(self.skipped)}"
        # One JSON array is read twice as fast as its rows would be.
        found = self._db.value(
            f"""SELECT json_group_array(hit) FROM (
                    SELECT p.rowid AS hit FROM search_postings(?) p {self._join} {cut})""",
            (expression, *self._parameters),
        )
        seqs: list[int] = json.loads(found)
        return [seq for seq in seqs if seq not in self.skipped][:limit] if self.skipped else seqs

    def matching_each(self, groups: Sequence[Sequence[str]]) -> list[list[int]]:
        """Return `matching` for each group of rare terms. The filter's postings are read once."""
        if len(groups) < 3 or not self._narrowing:
            return [self.matching(each) for each in groups]
        admitted = set(self.matching([term for group in groups for term in group]))
        return [self.among(admitted, each) for each in groups]

    def among(self, admitted: Container[int], *groups: Iterable[str]) -> list[int]:
        """Return `matching` within memories that are known to pass the filter."""
        sql = "SELECT json_group_array(rowid) FROM search_postings(?)"
        found = self._db.cached_value(sql, (_all_of(groups),))
        return list(filter(admitted.__contains__, json.loads(found)))

    def _occur_together(self, groups: Iterable[Iterable[str]]) -> bool:
        sql = "SELECT 1 FROM search_postings(?) LIMIT 1"
        return bool(self._db.cached_value(sql, (_all_of(groups),)))

    def _keep_to(self, scope: Sequence[str]) -> None:
        inside: dict[str, int] = {}
        outside: dict[str, int] = {}
        for project, term, size in self._db.execute(
            """SELECT project, term, documents
               FROM search_projects CROSS JOIN search_terms ON term = '@p' || id"""
        ):
            (inside if project in scope else outside)[term] = size
        self.size = min(self.size, sum(inside.values()))
        self._narrow(inside, outside)

    def _narrow(self, inside: Mapping[str, int], outside: Mapping[str, int]) -> None:
        """Keep to the terms `inside`. Every other memory has one of those `outside`."""
        if not any(outside.values()):
            return
        if sum(outside.values()) >= sum(inside.values()):
            self._narrowing += f" AND {_any_of(inside)}"
        else:  # The shorter list of postings says the same.
            self._narrowing += f" NOT {_any_of(outside)}"


def layer_term(layer: int) -> str:
    return f"@l{layer}"


def tag_term(tag: str) -> str:
    return f"@t{tag.encode(errors='replace').hex()}"


def reference_term(reference: str) -> str:
    return f"@r{reference.lower()}"


def day_term(day: date) -> str:
    return f"@d{day.isoformat()}"


def month_term(day: date) -> str:
    return f"@m{day.isoformat()[:7]}"


def project_term(db: Database, project: str) -> str:
    known = db.value("SELECT id FROM search_projects WHERE project = ?", (project,))
    insert = "INSERT INTO search_projects (project) VALUES (?)"
    return f"@p{known or db.execute(insert, (project,)).lastrowid}"


def create(db: Database) -> None:
    """Start an empty index in place of whatever is there."""
    for table, statement in _TABLES.items():
        db.execute(f"DROP TABLE IF EXISTS {table}")
        db.execute(statement)


def version(db: Database) -> str | None:
    """Return the version that built the index, or None if any of its tables is missing."""
    found: str | None = db.value(
        """SELECT value FROM meta WHERE key = 'index_version' AND ? = (
               SELECT count(*) FROM sqlite_master WHERE name IN (?, ?, ?, ?))""",
        (len(_TABLES), *_TABLES),
    )
    return found


def insert(db: Database, documents: Sequence[Document]) -> None:
    db.executemany("INSERT INTO search_documents VALUES (?, ?, ?, ?, ?)", documents)
    db.executemany(
        "INSERT INTO search_postings (rowid, terms) VALUES (?, ?)",
        [(seq, terms) for seq, _, _, terms, _ in documents],
    )
    db.execute(
        """INSERT INTO search_terms SELECT key, value FROM json_each(?) WHERE true
           ON CONFLICT (term) DO UPDATE SET documents = documents + excluded.documents""",
        (json.dumps(_tally(documents), ensure_ascii=False),),
    )


def delete(db: Database, seqs: Collection[int]) -> None:
    documents = read(db, seqs)
    db.executemany(
        "INSERT INTO search_postings (search_postings, rowid, terms) VALUES ('delete', ?, ?)",
        [(seq, terms) for seq, _, _, terms, _ in documents],
    )
    db.executemany("DELETE FROM search_documents WHERE seq = ?", [(seq,) for seq in seqs])
    tally = _tally(documents).items()
    db.executemany("DELETE FROM search_terms WHERE term = ? AND documents <= ?", tally)
    db.executemany(
        "UPDATE search_terms SET documents = documents - ? WHERE term = ?",
        [(n, term) for term, n in tally],
    )


def compact(db: Database) -> None:
    """Merge the postings into one segment, since a search looks each term up in every segment."""
    db.execute("INSERT INTO search_postings (search_postings) VALUES ('optimize')")


def purge(db: Database) -> None:
    """Rebuild the postings, since FTS5 deletes a term by writing it once more."""
    db.execute("INSERT INTO search_postings (search_postings) VALUES ('rebuild')")
    db.execute(
        "DELETE FROM search_projects WHERE '@p' || id NOT IN (SELECT term FROM search_terms)"
    )


def read(db: Database, seqs: Iterable[int]) -> list[Document]:
    cursor = db.cursor()
    cursor.row_factory = None
    sql = "SELECT d.* FROM json_each(?) CROSS JOIN search_documents d ON seq = value"
    return cursor.execute(sql, (json.dumps(sorted(seqs)),)).fetchall()


def memories(db: Database, seqs: Iterable[int]) -> dict[int, Memory]:
    found = memory_store.select(
        db, "WHERE seq IN (SELECT value FROM json_each(?))", (json.dumps(list(seqs)),)
    )
    return {memory.seq: memory for memory in found}


def newest(db: Database, within: Filter, limit: int) -> list[Memory]:
    condition, parameters = within.sql()
    clauses = f"WHERE {condition} ORDER BY created_at DESC, seq DESC LIMIT ?"
    return memory_store.select(db, clauses, (*parameters, limit))


def first_visible(db: Database, seqs: Sequence[int], limit: int) -> list[Memory]:
    """Return the first of these memories that pass the prefilter of visibility."""
    return memory_store.select(
        db,
        f"""WHERE seq IN (
               SELECT seq FROM json_each(?) CROSS JOIN memories ON seq = value
               WHERE {memory_store.MAY_BE_VISIBLE} ORDER BY key LIMIT ?)""",
        (json.dumps(seqs), limit),
    )


def count_distinct(db: Database, seqs: Sequence[int]) -> int:
    """Count the current ones among these memories, taking a fact and its notes as one."""
    sql = """SELECT count(DISTINCT coalesce(
                 (SELECT min(memory_id) FROM derivations WHERE source_id = m.id AND m.layer = 1),
                 m.id))
             FROM json_each(?) CROSS JOIN memories m ON seq = value WHERE +status = 'current'"""
    return int(db.value(sql, (json.dumps(seqs),)))


def document_counts(db: Database, terms: Iterable[str]) -> dict[str, int]:
    """Return how many memories hold each term. Terms that none holds are left out."""
    sql = "SELECT term, documents FROM json_each(?) CROSS JOIN search_terms ON term = value"
    return dict(db.execute(sql, (json.dumps(list(terms)),)).fetchall())


def extensions(db: Database, prefix: str, limit: int) -> dict[str, int]:
    """Return the first terms that go on from `prefix`, and how many memories hold each."""
    sql = "SELECT term, documents FROM search_terms WHERE term > ? AND term < ? LIMIT ?"
    return dict(db.execute(sql, (prefix, prefix + "\U0010ffff", limit)).fetchall())


def years(db: Database) -> set[int]:
    """Return the years in which any memory was made."""
    return {int(term[2:6]) for term in extensions(db, "@m", limit=-1)}


def retold(db: Database, ids: Iterable[str]) -> set[str]:
    """Return what adds nothing to these: the notes behind a fact, the fact made of one note."""
    return set(
        db.column(
            """WITH given AS (SELECT value AS id FROM json_each(?))
               SELECT source_id FROM given CROSS JOIN memories USING (id)
               CROSS JOIN derivations ON memory_id = id WHERE layer = 2
               UNION SELECT d.memory_id FROM given CROSS JOIN memories USING (id)
               CROSS JOIN derivations d ON d.source_id = id
               WHERE layer = 1
               AND (SELECT count(*) FROM derivations WHERE memory_id = d.memory_id) = 1""",
            (json.dumps(list(ids)),),
        )
    )


def has_others(db: Database, scope: Scope) -> bool:
    """Return whether any memory lies outside the scope."""
    return scope is not None and any(
        c.project not in scope for c in memory_store.counts_by_project(db, None)
    )


def mismatches(db: Database) -> int:
    """Return how many memories lack a document, and documents a memory."""
    sql = "SELECT count(*) FROM {} WHERE seq NOT IN (SELECT seq FROM {})"
    tables = ("memories", "search_documents")
    return int(db.value(sql.format(*tables)) + db.value(sql.format(*reversed(tables))))


def postings_are_sound(db: Database) -> bool:
    try:
        db.execute(
            "INSERT INTO search_postings (search_postings, rank) VALUES ('integrity-check', 1)"
        )
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
            raise
        return False
    return True


def _tally(documents: Sequence[Document]) -> Counter[str]:
    tally = Counter({DOCUMENTS: len(documents)})
    for _, _, length, terms, _ in documents:
        tally[TOTAL_LENGTH] += length
        tally.update(set(terms.split()))
    return tally


def _all_of(groups: Iterable[Iterable[str]]) -> str:
    return " AND ".join(map(_any_of, groups))


def _any_of(terms: Iterable[str]) -> str:
    return "(" + " OR ".join(f'"{term}"' for term in terms) + ")"


# The `search_vectors` table: an embedding of each memory, made when the semantic extra is on.


_MODEL = "vectors_model"
_CHUNK = 2_000
# Memories are embedded in the order of `seq`, which never goes back.
_UNEMBEDDED = "WHERE seq > (SELECT coalesce(max(seq), 0) FROM search_vectors)"


def vectors_model(db: Database) -> str | None:
    """Return the model that made the vectors. With None, there is no table."""
    return connection.get_meta(db, _MODEL)


def start_vectors(db: Database, model_name: str) -> None:
    """Start an empty table for this model."""
    with db.transaction():
        db.execute("DROP TABLE IF EXISTS search_vectors")
        db.execute(
            """CREATE TABLE search_vectors (
                   seq INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
                   vector BLOB NOT NULL)"""
        )
        connection.put_meta(db, _MODEL, model_name)


def unembedded(db: Database, limit: int) -> list[Memory]:
    return memory_store.select(db, f"{_UNEMBEDDED} ORDER BY seq LIMIT ?", (limit,))


def put_vectors(db: Database, vectors: Iterable[tuple[int, bytes]]) -> None:
    """Store vectors. A memory that was forgotten while the model ran gets none."""
    with db.transaction():
        db.executemany(
            "INSERT OR REPLACE INTO search_vectors SELECT seq, ? FROM memories WHERE seq = ?",
            [(vector, seq) for seq, vector in vectors],
        )


def scan_vectors(db: Database, within: Filter) -> Iterator[tuple[list[int], bytes]]:
    """Yield chunks of the memories that pass the filter, each with its vectors end to end."""
    condition, parameters = within.sql()
    cursor = db.execute(
        f"""SELECT seq, vector FROM search_vectors CROSS JOIN memories m USING (seq)
            WHERE {condition}""",
        parameters,
    )
    while chunk := cursor.fetchmany(_CHUNK):
        yield [row[0] for row in chunk], b"".join([row[1] for row in chunk])
