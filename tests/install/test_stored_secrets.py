"""Secrets that an earlier version stored."""

from nested_memory.install import doctor
from nested_memory.model import Memory, short_id
from nested_memory.search import indexing
from nested_memory.store import memories as memory_store
from nested_memory.transfer import backups
from tests.distill.playing import found

SECRET = "otter" + "7marble"


def store_unredacted(ctx, content, **fields):
    with ctx.db.transaction():
        stored = memory_store.insert(
            ctx.db, Memory(content=content, created_at=ctx.now(), **fields)
        )
        indexing.add(ctx.db, [stored])
    return stored


def test_doctor_names_the_memory_and_removes_the_secret_from_the_file(ctx, home):
    stored = store_unredacted(
        ctx, f"staging has DB_PW={SECRET} set", tags=(f"db_pw={SECRET}", "db")
    )
    store_unredacted(ctx, "Set it", quote=f"use DB_PW={SECRET}", todos=(f"[ ] DB_PW={SECRET}",))
    backups.rotate(ctx)
    shown = home.run("doctor").stdout
    assert short_id(stored.id) in shown and "--remove-secrets" in shown and SECRET not in shown

    assert "Removed secrets from 2 memories" in home.run("doctor", "--remove-secrets").stdout

    assert found(ctx, "staging") == ["staging has DB_PW=[redacted] set"]
    assert memory_store.get(ctx.db, stored.id).tags == ("db",)
    assert indexing.problems(ctx.db) == []
    files = ctx.db.path.parent.glob(f"{ctx.db.path.name}*")
    assert not any(SECRET.encode() in each.read_bytes() for each in files)


def test_an_exchange_keeps_its_two_sides(ctx):
    said = f"User: try DB_PW={SECRET}\n"
    stored = store_unredacted(ctx, f"{said}Assistant: It works.", reply_start=len(said))
    doctor._remove_secrets(ctx)
    assert memory_store.get(ctx.db, stored.id).reply == "It works."
    assert doctor._examine_secrets(ctx).state == "ok"
    assert doctor._remove_secrets(ctx) == "No secrets were found."


def test_a_project_named_like_a_key_is_found_again_and_not_stored(ctx, home):
    name, other = (f"sk-{'a1B2c3D4e5' * 2}{end}" for end in "XY")
    home.run("add", "the port is 8080", "--project", name)
    assert "8080" in home.run("search", "port", "--project", name).stdout
    assert "8080" not in home.run("search", "port", "--project", other).stdout
    assert name not in ctx.db.value("SELECT project FROM memories")
