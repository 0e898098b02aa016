"""Restores, repairs, and files that change under a running process."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from nested_memory import NestedMemory, NestedMemoryError
from nested_memory.api import recovery
from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.install import doctor
from nested_memory.search import indexing
from nested_memory.store import copies, files, review, salvage
from nested_memory.transfer import backups
from scripts.harness import REPO, wait_for

PAGE = salvage.PAGE_SIZE


def stored(path=None):
    """Return the contents of a database, which must be sound."""
    with opened(load_settings(db=path)) as ctx:
        assert copies.is_sound(ctx.db) and not indexing.problems(ctx.db)
        return ctx.db.column("SELECT content FROM memories ORDER BY seq")


def overwrite(path, page, junk=b"\xff" * PAGE):
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(junk)


@pytest.fixture
def backup(home, memory):
    """A backup that holds one memory, of a database that is in use and holds two."""
    memory.add("before")
    with memory.context() as ctx:
        backups.save(ctx.db, home.work / "my backup.db")
    memory.add("after")
    return home.work / "my backup.db"


@pytest.fixture
def filled(home):
    """The contents of a database of many pages, which has a weekly backup and is not open."""
    with NestedMemory() as memory:
        for number in range(120):
            memory.add(f"Note {number} über " + "ports " * (2000 if number % 40 == 0 else 30))
        with memory.context() as ctx:
            backups.rotate(ctx)
    return stored()


def root_page(home):
    with closing(sqlite3.connect(home.db)) as db:
        sql = "SELECT rootpage FROM sqlite_master WHERE name = 'memories'"
        return db.execute(sql).fetchone()[0]


def test_a_restore_keeps_what_it_replaces_and_a_server_carries_on(home, memory, backup):
    assert home.run("restore", backup, stdin="n\n", check=False).returncode == 1
    assert stored() == ["before", "after"]

    said = home.run("restore", backup, "--yes").stdout
    memory.add("later")

    [kept] = copies.automatic(load_settings().db)
    assert f"nmem import {kept}" in said
    assert (stored(), stored(kept)) == (["before", "later"], ["before", "after"])


def test_a_worker_carries_on_after_a_restore(home, memory, backup):
    worker = home.start("worker")
    wait_for(lambda: memory.stats()["worker"]["alive"])
    recovery._replace_with(load_settings(), backup)
    job = memory.compress()["job_id"]
    wait_for(lambda: memory.compress_status(job)["status"] == "done")
    assert worker.poll() is None


def test_a_write_that_a_restore_overtakes_is_not_acknowledged(ctx, backup):
    with pytest.raises(NestedMemoryError, match="replaced"), ctx.db.transaction():
        review.warn(ctx.db, "late", "too late")
        recovery._replace_with(ctx.settings, backup)
    assert stored() == ["before"]


def test_a_backup_in_format_1_is_restored_and_not_changed(home):
    released = shutil.copy(REPO / "tests/fixtures/format-1.db", home.work)
    before = (home.work / "format-1.db").read_bytes()
    assert home.json("restore", released, "--yes")["memories"] == len(stored()) > 0
    assert (home.work / "format-1.db").read_bytes() == before


def test_what_is_no_sound_backup_of_ours_replaces_nothing(home, backup):
    text, cut, newer = (home.work / name for name in ("export.jsonl", "cut.db", "newer.db"))
    text.write_text('{"content": "a row"}\n')
    cut.write_bytes(backup.read_bytes()[: 3 * PAGE])
    with closing(sqlite3.connect(shutil.copy(backup, newer))) as db:
        db.execute("PRAGMA user_version = 99")
    causes = {text: "no backup", cut: "damaged", newer: "newer", home.db: "itself"}
    for path, cause in (causes | {home.work / "gone": "There is no"}).items():
        with pytest.raises(NestedMemoryError, match=cause):
            recovery._replace_with(load_settings(), path)
    assert stored() == ["before", "after"]


def copy_over(home, backup):
    shutil.copyfile(backup, home.db)


def move_aside_and_copy(home, backup):
    home.db.rename(home.work / "aside.db")
    shutil.copyfile(backup, home.db)


def delete_companions_and_copy_over(home, backup):
    for suffix in ("wal", "shm"):
        files.companion(home.db, suffix).unlink()
    copy_over(home, backup)


@pytest.mark.parametrize("another_comes_first", [False, True])
@pytest.mark.parametrize(
    ("change", "left"),
    [
        (copy_over, ["before"]),
        (move_aside_and_copy, ["before"]),
        (lambda home, _: home.db.unlink(), []),
        (lambda home, _: os.truncate(home.db, 0), []),
    ],
)
def test_a_server_writes_to_the_file_that_is_now_there(
    home, memory, backup, change, left, another_comes_first
):
    change(home, backup)
    if another_comes_first:
        home.run("list")
    memory.add("later")
    memory.close()
    assert stored() == [*left, "later"]


@pytest.mark.parametrize("change", [copy_over, delete_companions_and_copy_over])
def test_a_server_that_stops_does_not_spoil_a_file_copied_over_its_own(
    home, memory, backup, change
):
    change(home, backup)
    memory.close()
    assert stored() == ["before"]


def test_a_newer_format_stops_a_running_process_from_writing(home, memory, ctx):
    memory.add("before")
    with closing(sqlite3.connect(home.db)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(NestedMemoryError, match="restart"):
        memory.add("after")
    with pytest.raises(NestedMemoryError, match="restart"), ctx.db.transaction():
        pass


def test_a_hard_link_is_refused_and_a_symbolic_one_shares_the_backups(home, ctx):
    (home.work / "soft.db").symlink_to(home.db)
    made = backups.rotate(ctx)
    assert copies.automatic(load_settings(db=home.work / "soft.db").db) == [made]
    os.link(home.db, home.work / "hard.db")
    with pytest.raises(NestedMemoryError, match="hard links"):
        stored(home.work / "hard.db")


def test_an_emptied_file_is_warned_of_and_displaces_no_backup(home, filled, clock):
    [good] = copies.automatic(load_settings().db)
    os.truncate(home.db, 0)
    clock.advance(days=3650)
    with opened(load_settings(), now=clock) as ctx:
        assert f"{good} holds 120 memories" in review.warning_messages(ctx.db, None)[0]
        with pytest.raises(NestedMemoryError, match="120 memories"):
            backups.save(ctx.db, good, overwrite=True)
        for _ in range(4):
            backups.rotate(ctx)
            clock.advance(days=7)
    home.run("import", good, "--no-distill")
    assert stored() == filled
    assert not [check for check in doctor.examine() if check.name == "warning"]


def test_a_backup_dated_in_the_future_goes_first(ctx, clock):
    clock.advance(days=13_000)
    backups.rotate(ctx)
    clock.advance(days=-13_000)
    made = []
    for _ in range(3):
        made.append(backups.rotate(ctx))
        clock.advance(days=7)
    assert copies.automatic(ctx.settings.db) == made


def test_a_backup_dated_in_the_future_is_not_taken_for_the_newest(ctx, clock):
    clock.advance(days=13_000)
    os.utime(backups.rotate(ctx), (clock().timestamp(),) * 2)
    clock.advance(days=-13_000)
    assert backups.rotate(ctx) == backups.newest_sound(ctx.settings)


def test_a_bad_page_spoils_no_backup_and_costs_only_its_own_memories(home, filled):
    [good] = copies.automatic(load_settings().db)
    before = good.read_bytes()
    leaf = next(
        number
        for number, page in salvage._pages(home.db).items()
        if page[0] == 13 and b"current" in page and b"Note 60 " in page
    )
    overwrite(home.db, leaf)
    assert "doctor --repair" in home.run("backup", good, "--force", check=False).stderr
    assert good.read_bytes() == before

    report = doctor.repair()

    lost = len(filled) - len(stored())
    assert 0 < lost < 20 and f"{lost} could not be read" in report
    assert set(stored()) < set(filled) and f"nmem import {good}" in report
    home.run("import", good, "--no-distill")
    assert sorted(stored()) == sorted(filled)


@pytest.mark.parametrize("page", [lambda _: 1, root_page])
def test_memories_that_sqlite_cannot_reach_are_salvaged(home, filled, page):
    overwrite(home.db, page(home))
    damaged = home.db.read_bytes()
    assert "Salvaged 120 memories" in doctor.repair()
    assert stored() == filled
    assert [each.read_bytes() for each in home.path.glob("*.damaged-*.bak")] == [damaged]


def test_a_damaged_header_costs_nothing(home):
    shutil.copy(REPO / "tests/fixtures/format-1.db", home.db)
    overwrite(home.db, 1, b"\xff" * 100)
    report = doctor.repair()
    assert "lost none" in report and "Not read whole" not in report
    assert stored() == stored(shutil.copy(REPO / "tests/fixtures/format-1.db", home.work))


def test_what_only_a_leftover_wal_holds_is_salvaged(home, filled):
    with NestedMemory() as memory:
        memory.add("only in the WAL")
        files.copy_bytes(home.db, home.work / "crashed.db")
    overwrite(home.work / "crashed.db", root_page(home))
    overwrite(home.work / "crashed.db", 1)
    recovery.repair(load_settings(db=home.work / "crashed.db"))
    assert stored(home.work / "crashed.db") == [*filled, "only in the WAL"]


@pytest.mark.parametrize("seed", range(4))
def test_any_damage_ends_in_a_sound_file_that_invents_nothing(home, filled, seed):
    chance, size = random.Random(seed), home.db.stat().st_size // PAGE
    for page in chance.sample(range(1, size), 5):
        overwrite(home.db, page, chance.choice([chance.randbytes(PAGE), bytes(PAGE)]))
    if seed % 3 == 0:
        os.truncate(home.db, (size - 10) * PAGE)
    doctor.examine()
    doctor.repair()
    assert set() < set(stored()) <= set(filled)


def test_a_damaged_file_can_be_restored_over_and_is_kept(home, filled):
    overwrite(home.db, 1)
    restored = recovery._replace_with(load_settings(), backups.newest_sound(load_settings()))
    assert stored() == filled and "damaged" in restored.kept.name


def test_repair_leaves_alone_a_file_that_holds_no_memory(home):
    home.db.write_text("a diary " * 1000)
    with pytest.raises(NestedMemoryError, match="left untouched"):
        doctor.repair()
    assert home.db.read_text() == "a diary " * 1000
