import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.errors import NestedMemoryError
from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.search import indexing
from nested_memory.store import connection, copies, review
from nested_memory.transfer import backups
from tests.transfer.support import column


def test_a_backup_is_whole_and_private_while_another_writes(ctx, home, remember):
    remember("before")
    started, stop = threading.Event(), threading.Event()

    def write():
        with opened(load_settings()) as other:
            while not stop.is_set():
                writing.add(other, Memory(content="during", created_at=other.now()))
                started.set()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert started.wait(60)
        backups.save(ctx.db, home.work / "new" / "copy.db")
    finally:
        stop.set()
        writer.join()

    [copy] = (home.work / "new").iterdir()
    assert copy.stat().st_mode & 0o777 == 0o600
    with opened(load_settings(db=copy)) as restored:
        assert column(restored)[:2] == ["before", "during"]
        assert copies.is_sound(restored.db) and not indexing.problems(restored.db)


def test_a_backup_replaces_only_what_it_is_told_to(ctx, elsewhere, home):
    target = home.work / "copy.db"
    target.write_text("precious")

    with pytest.raises(NestedMemoryError, match="--force"):
        backups.save(ctx.db, target)
    assert target.read_text() == "precious"
    refused = {home.db: "itself", home.work: "folder", elsewhere.db.path: "in use"}
    refused[target / "below-a-file.db"] = "Cannot back up"
    for path, cause in refused.items():
        with pytest.raises(NestedMemoryError, match=cause):
            backups.save(ctx.db, path, overwrite=True)


def test_only_the_newest_weekly_backups_stay(ctx, clock, home):
    kept_for_ever = home.path / ".nested-memory.db.original.bak"
    kept_for_ever.touch()
    (home.path / ".nested-memory.db.2026-01-05.bak.x1.partial").touch()
    review.warn(ctx.db, backups.MIGRATION_WARNING, "Values were clamped.")

    made = []
    for _ in range(5):
        made.append(backups.rotate(ctx))
        clock.advance(days=7)

    assert copies.automatic(ctx.settings.db) == [kept_for_ever, *made[-3:]]
    assert review.warning_messages(ctx.db, None) == []


def test_a_damaged_database_displaces_no_backup(ctx, clock, remember):
    remember("sound")
    single = replace(ctx, settings=replace(ctx.settings, backups=1))
    good = backups.rotate(single)
    clock.advance(days=7)
    ctx.db.execute("PRAGMA ignore_check_constraints = ON")
    ctx.db.execute("UPDATE memories SET importance = 7")
    ctx.db.execute("PRAGMA ignore_check_constraints = OFF")

    with pytest.raises(NestedMemoryError, match="integrity check"):
        backups.rotate(single)

    assert copies.automatic(ctx.settings.db) == [good]
    assert "integrity check" in review.warning_messages(ctx.db, None)[0]
    with closing(sqlite3.connect(good)) as db:
        assert db.execute("SELECT importance FROM memories").fetchall() == [(0.5,)]


def test_overwritten_pages_fail_the_integrity_check(ctx, home, remember):
    remember("sound")
    copy = home.work / "copy.db"
    backups.save(ctx.db, copy)
    page = ctx.db.value("SELECT rootpage FROM sqlite_master WHERE name = 'memories'")
    with copy.open("r+b") as file:
        file.seek((page - 1) * ctx.db.value("PRAGMA page_size"))
        file.write(b"\xff" * 100)

    with closing(connection.connect(copy)) as damaged:
        assert not copies.is_sound(damaged)


def test_weekly_backups_can_be_turned_off(ctx):
    backups.rotate(replace(ctx, settings=replace(ctx.settings, backups=0)))

    assert copies.automatic(ctx.settings.db) == []
