import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nested_memory.database import open_context
from nested_memory.memories import forgetting, writing
from nested_memory.search import indexing
from nested_memory.store import connection, projects


def reopen(ctx):
    open_context(ctx.settings).db.close()


def dump(db):
    tables = ("search_documents", "search_terms")
    return [[tuple(row) for row in db.execute(f"SELECT * FROM {table}")] for table in tables]


@pytest.mark.parametrize("table", ["search_postings", "search_terms", "search_documents"])
def test_a_missing_table_is_rebuilt_on_opening(ctx, remember, find, table):
    remember("We chose SQLite")
    ctx.db.execute(f"DROP TABLE {table}")
    reopen(ctx)
    assert find("sqlite") == ["We chose SQLite"]


def test_an_index_of_another_version_is_rebuilt_by_concurrent_openers(ctx, remember, find):
    remember("We chose SQLite")
    ctx.db.execute("DELETE FROM search_terms")
    connection.put_meta(ctx.db, "index_version", "0")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(reopen, [ctx] * 6))
    assert find("sqlite") == ["We chose SQLite"]
    assert indexing.problems(ctx.db) == []


def test_opening_a_current_index_needs_no_write_lock(ctx):
    with closing(sqlite3.connect(ctx.db.path, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        ctx.db.execute("PRAGMA busy_timeout = 0")
        before = ctx.db.total_changes
        indexing.ensure_current(ctx.db)
    assert ctx.db.total_changes == before


def test_changes_leave_the_index_as_a_rebuild_would(ctx, remember, find):
    kept = remember("Cache in Redis", tags=("oldtag",))
    forgetting.forget(ctx, remember("Cache in Memcached").id)
    writing.annotate(ctx.db, kept, tags=("newtag",))
    assert (find("oldtag"), find("newtag")) == ([], [kept.content])
    maintained = dump(ctx.db)
    indexing.rebuild(ctx.db)
    assert dump(ctx.db) == maintained


def test_no_term_of_a_forgotten_memory_stays_in_the_file(ctx, remember, crowd):
    doomed = remember("Zqxwv 密语 getQwzx?", tags=("jjkw",))
    crowd(f"Other note {n}" for n in range(50))
    forgetting.forget(ctx, doomed.id)
    stored = b"".join(path.read_bytes() for path in ctx.db.path.parent.glob(".nested-memory.db*"))
    traces = ["qxwv", "密语", "qwzx", "jjkw", b"jjkw".hex()]
    assert [trace for trace in traces if trace.encode() in stored] == []


def test_a_renamed_project_keeps_its_memories(ctx, remember, find):
    remember("Cache one", project="folder")
    remember("Cache two", project="remote")
    projects.rename(ctx.db, "folder", "remote")
    assert len(find("cache", scope=("remote",))) == 2
    assert find("cache", scope=("folder",)) == []


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM search_documents", "out of step with 1 "),
        ("UPDATE search_documents SET terms = ' other '", "damaged"),
    ],
)
def test_damage_is_reported_and_a_rebuild_fixes_it(ctx, remember, damage, problem):
    remember("We chose SQLite")
    ctx.db.execute(damage)
    assert problem in indexing.problems(ctx.db)[0]
    indexing.rebuild(ctx.db)
    assert indexing.problems(ctx.db) == []
