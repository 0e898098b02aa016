"""The database of the original nested-memory."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.memories import writing
from nested_memory.store import copies, review
from nested_memory.store import memories as memory_store
from nested_memory.transfer import importing
from tests.transfer.support import ORIGINAL_MEMORIES, by_id, make_original


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


@pytest.mark.parametrize("oldest", [False, True])
def test_opening_backs_up_and_migrates_everything(home, oldest):
    before = dump(make_original(home.db, oldest=oldest))

    with opened(load_settings()) as ctx:
        rows = by_id(ctx)
        pending = memory_store.count_pending(ctx.db, None)
        [warning] = review.warning_messages(ctx.db, None)
        [backup] = copies.automatic(ctx.settings.db)

    assert [row["content"] for row in rows.values()] == [m["content"] for m in ORIGINAL_MEMORIES]
    assert rows["note-a"]["created_at"] == "2025-01-01T09:00:00.250000Z"
    assert (rows["note-a"]["tags"], rows["note-a"]["project"]) == (["ui"], "global")
    assert rows["fact"]["derived_from"] == ["note-a", "note-b"]
    assert rows["expired"]["entities"] == [{"name": "Noor", "type": "person"}]
    assert (rows["wild"]["layer"], rows["wild"]["importance"]) == (4, 1)
    assert pending[1] == 1
    assert "layer 7 was clamped to 4" in warning and "importance 12" in warning
    assert dump(backup) == before
    assert {path.stat().st_mode & 0o777 for path in (backup, home.db)} == {0o600}


def test_hidden_and_expired_rows_become_findable(home):
    make_original(home.db)

    first = home.run("search", "spare router", "--json")

    assert "Noor keeps" in first.stdout
    assert "Migrated 5 memories" in first.stderr and "clamped" in first.stderr
    assert home.json("search", "picked")["results"][0]["id"] == "note-a"


def test_several_processes_at_once_migrate_once(home):
    many = [{"id": f"n{n}", "content": f"note {n}"} for n in range(500)]
    make_original(home.db, many)

    children = [home.start("add", f"new {n}", stderr=subprocess.PIPE) for n in range(5)]
    said = [child.communicate()[1] for child in children]

    assert [child.returncode for child in children] == [0] * 5, said
    assert sum(b"Migrated" in each for each in said) == 1
    with opened(load_settings()) as ctx:
        assert len(by_id(ctx)) == 505
        assert len(copies.automatic(ctx.settings.db)) == 1


def test_a_failure_leaves_the_original_whole_and_one_backup(home, monkeypatch):
    before = dump(make_original(home.db))

    def interrupted(db, drafts):
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "store", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), opened(load_settings()):
            pass

    assert dump(home.db) == before
    assert len(copies.automatic(load_settings().db)) == 1


def test_an_earlier_backup_of_other_memories_is_kept(home):
    earlier = make_original(home.path / ".nested-memory.db.original.bak", [])
    before = dump(earlier)
    make_original(home.db)

    with opened(load_settings()) as ctx:
        assert len(copies.automatic(ctx.settings.db)) == 2
    assert dump(earlier) == before


def test_values_that_the_original_never_checked_are_fixed_and_reported(home, caplog):
    token = "ghp_" + "a1" * 18
    odd = [
        {"id": "words", "content": "a", "layer": "high", "importance": None, "created_at": "soon"},
        {"id": "low", "content": "b" * 150_000, "layer": -1, "importance": -3, "tags": "x"},
        {"id": "labels", "content": "c", "source": "s" * 600, "tags": str(list(range(1, 61)))},
        {"id": "blank", "content": " "},
        {"id": "secret", "content": f"use {token}"},
    ]
    unnamed = {"name": "Orphan", "first_seen": "2025-01-01T09:00:02.3+00:00"}
    make_original(home.db, odd, entities=[unnamed])

    with opened(load_settings()) as ctx:
        rows = by_id(ctx)
        assert "more)" in review.warning_messages(ctx.db, None)[0]

    assert list(rows) == ["words", "low", "labels", "secret"]
    assert (len(rows["low"]["content"]), rows["low"]["tags"]) == (150_000, ["x"])
    assert rows["labels"]["entities"] == [{"name": "Orphan", "type": "concept"}]
    assert all(f"{row['id']}: " in caplog.text for row in odd)
    assert token.encode() not in home.db.read_bytes()


def test_import_reads_such_a_file_and_leaves_it_untouched(ctx, home):
    path = make_original(home.work / "old.db")
    before = path.read_bytes()

    report = importing.import_file(replace(ctx, project="kiosk"), path)

    assert report.projects == {"kiosk": 5}
    assert "memory wild: layer 7 was clamped to 4" in report.notes
    assert by_id(ctx)["fact"]["derived_from"] == ["note-a", "note-b"]
    assert path.read_bytes() == before
    assert importing.import_file(ctx, path).imported == 0
