import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from nested_memory import NestedMemory
from nested_memory.config import load_settings
from nested_memory.database import open_context
from nested_memory.errors import DatabaseUnusable
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, connect, explained
from scripts.harness import REPO


def execute(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


def newer_format(path):
    open_context(load_settings(db=path)).db.close()
    execute(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize("is_new", [True, False])
def test_a_python_without_fts5_is_named_as_the_cause(home, monkeypatch, is_new):
    def without_fts5(db, sql, *parameters):
        if "fts5" in sql or "search_postings" in sql:
            raise sqlite3.OperationalError("no such module: fts5")
        return sqlite3.Connection.execute(db, sql, *parameters)

    if not is_new:
        with NestedMemory() as memory:
            memory.add("We chose SQLite")
    monkeypatch.setattr(Database, "execute", without_fts5)
    with pytest.raises(DatabaseUnusable, match="without FTS5"), NestedMemory() as memory:
        memory.search("sqlite")


@pytest.mark.parametrize("path", ["rel.db", "~/x.db", "new/folder/x.db"])
def test_a_new_database_is_private_wherever_it_is_put(home, path):
    home.run("--db", path, "add", "hello")
    assert home.json("list", "--db", path)["results"][0]["content"] == "hello"
    file = home.work / path.replace("~", str(home.path))
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not home.db.exists()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: execute(path, "CREATE TABLE orders (id)"), "another program's database"),
        (lambda path: execute(path, "CREATE TABLE memories (x)"), "another program's database"),
        (lambda path: path.write_text("Dear diary, " * 100), "not a database"),
        (lambda path: path.write_text("x"), "not a database"),
        (newer_format, "Upgrade nested-memory"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_untouched(home, make, cause):
    path = home.work / "other.db"
    make(path)
    before = path.read_bytes()
    done = home.run("add", "hello", "--db", path, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert path.read_bytes() == before
    assert list(home.work.iterdir()) == [path]


def test_a_folder_and_an_impossible_path_are_refused(home):
    (home.work / "file").touch()
    for path, cause in ((home.work, "is a folder"), (home.work / "file/x.db", "Cannot create")):
        with pytest.raises(DatabaseUnusable, match=cause):
            NestedMemory(path).stats()


def test_eight_processes_create_the_database_and_add_at_once(home):
    script = (
        "import sys; from nested_memory import NestedMemory\n"
        "memory = NestedMemory(); print(flush=True); sys.stdin.read()\n"
        "for n in range(20): memory.add(f'note {n} of writer {sys.argv[1]}')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": REPO}
    writers = [home.start(n, program=[sys.executable, "-c", script], **pipes) for n in range(8)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 8
    assert home.json("stats", "--project", "all")["layers"]["1"] == 160


def test_an_add_waits_for_a_write_lock_that_is_held_for_ten_seconds(home, ctx):
    with ctx.db.transaction():
        writer = home.start("add", "timeout")
        with pytest.raises(subprocess.TimeoutExpired):
            writer.wait(10)
    assert writer.wait() == 0
    assert memory_store.count_current(ctx.db, None)[1] == 1


def test_a_lock_that_outlasts_our_timeout_is_explained(ctx):
    impatient = open_context(ctx.settings, timeout=0).db
    with closing(impatient), ctx.db.transaction():
        refusal = pytest.raises(DatabaseUnusable, match="holding its write lock")
        with refusal, explained(impatient.path):
            impatient.execute("BEGIN IMMEDIATE")


def test_a_failed_transaction_leaves_nothing_behind(ctx, remember):
    with pytest.raises(KeyboardInterrupt), ctx.db.transaction():
        remember("half done")
        raise KeyboardInterrupt
    assert (
        memory_store.newest(ctx.db, None, limit=5)
        == memory_store.counts_by_project(ctx.db, None)
        == []
    )


def test_a_cached_value_lasts_no_longer_than_the_state_that_it_was_read_from(tmp_path):
    count = "SELECT count(*) FROM notes"
    path, ran = tmp_path / "notes.db", []
    with closing(connect(path)) as db, closing(connect(path)) as other:
        db.execute("CREATE TABLE notes (text)")
        db.set_trace_callback(ran.append)
        with db.snapshot():
            assert [db.cached_value(count), db.cached_value(count), ran.count(count)] == [0, 0, 1]
            db.execute("INSERT INTO notes VALUES ('ours')")
            assert db.cached_value(count) == 1
        other.execute("INSERT INTO notes VALUES ('theirs')")
        assert db.cached_value(count) == 2
