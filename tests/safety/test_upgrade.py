"""A migration is backed up first, and a process of an earlier release cannot write after it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from scripts.harness import REPO


@pytest.fixture(params=[1, 2])
def old_format(request, user):
    shutil.copy(REPO / f"tests/fixtures/format-{request.param}.db", user.db)
    return request.param


def test_the_backup_before_a_migration_keeps_its_format_and_loses_what_is_forgotten(
    user, old_format
):
    *_, last = everything = user.memories("--project", "all")
    backup = user.db.with_name(f"{user.db.name}.format-{old_format}.bak")
    assert backup.name in user.files_with(last["content"])
    user.nmem("forget", last["id"], "--yes")
    assert user.files_with(last["content"]) == []
    with closing(sqlite3.connect(backup)) as copy:
        assert copy.execute("PRAGMA user_version").fetchone() == (old_format,)
    other = user.machine("other")
    other.nmem("import", backup)
    assert everything[0]["content"] in other.texts("--project", "all")


@pytest.mark.parametrize("statement", ["DELETE FROM memories", "UPDATE memories SET pinned = 1"])
def test_a_connection_from_before_the_upgrade_is_told_to_restart(user, old_format, statement):
    with closing(sqlite3.connect(user.db, isolation_level=None)) as earlier:
        earlier.execute("SELECT count(*) FROM memories").fetchall()
        user.nmem("stats")
        with pytest.raises(sqlite3.OperationalError, match="upgraded, so restart"):
            earlier.execute(statement)


def test_format_3_opens_whole(user):
    shutil.copy(REPO / "tests/fixtures/format-3.db", user.db)
    shop = user.with_env(NESTED_MEMORY_PROJECT="shop")

    told = shop.start().told

    for each in ("use pnpm", "update the changelog", "The freeze", "linter"):
        assert each in told
    assert "Refund shipping" in shop.nmem("journal")
    assert "npm run lint" in shop.start().attempt("git commit")
