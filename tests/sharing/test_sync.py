"""What travels between machines, and what happens when they disagree."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from nested_memory.memories import lifecycle, steering
from nested_memory.model import Entity
from nested_memory.store import connection, jobs, lineage, projects
from nested_memory.store import memories as memory_store
from nested_memory.transfer import sync as transfer_sync
from nested_memory.transfer.sync import records
from scripts.harness.machines import git, sync


def history(remote):
    return git(remote, "log", "--all", "--patch")


def test_a_memory_arrives_whole(laptop, desktop):
    note = laptop.add("We moved to Postgres 16.", layer=1, project="shop", source="chat")
    fact = laptop.add(
        "订单存在 Postgres 16.\n\u2028Line two.",
        sources=[note],
        mentions=[Entity("Postgres", "tool")],
        tags=("db",),
        files=("db/schema.sql",),
        project="shop",
    )

    assert laptop.sync()["sent"] == 2
    assert desktop.sync()["received"] == 2

    assert desktop.state() == laptop.state()
    assert memory_store.entities_of(desktop.db, desktop.get(fact).seq) == [
        Entity("Postgres", "tool")
    ]


def test_a_line_of_format_1_keeps_its_meaning():
    """A line leaves out what has its default, so the defaults are part of the format."""
    line = {"id": "a" * 16, "content": "Use tabs", "created_at": "2026-01-01T00:00:00Z"}
    (record,) = records.parse(json.dumps({"format": 1, "record": {"memory": line}})).records

    memory = record.memory
    assert (memory.layer, memory.project, memory.importance, memory.origin) == (1, "", 0.5, "user")
    assert (memory.current, memory.pinned, memory.reconciled) == (True, False, True)


def test_edits_pins_and_moves_travel_and_do_not_echo(laptop, desktop, remote):
    edited, pinned, moved = (laptop.add(text, project="shop") for text in ("Port 80", "Tabs", "uv"))
    sync(laptop, desktop)

    desktop.update(edited, "Port 8080")
    desktop.update(pinned, pinned=True, tags=("style",))
    steering.move(desktop.ctx, [moved], project="", layer=3)
    sync(desktop, laptop)
    head = git(remote, "rev-parse", "nested-memory")
    sync(desktop, laptop)

    assert laptop.state() == desktop.state()
    assert laptop.current() == ["Port 8080", "Tabs", "uv"]
    assert (laptop.get(pinned).pinned, laptop.get(moved).project) == (True, "")
    assert git(remote, "rev-parse", "nested-memory") == head


def test_the_later_change_of_a_field_wins_whoever_syncs_first(laptop, desktop):
    fact = laptop.add("Deploy on Tuesdays")
    sync(laptop, desktop)

    laptop.update(fact, importance=0.9, pinned=True)
    time.sleep(0.005)  # The triggers read the real clock, in milliseconds.
    desktop.update(fact, importance=0.2)
    sync(desktop, laptop, desktop)

    for each in (laptop, desktop):
        assert (each.get(fact).importance, each.get(fact).pinned) == (0.2, True)


def test_two_edits_of_one_fact_end_as_one_history_and_an_item_to_review(laptop, desktop, machine):
    fact = laptop.add("The timeout is 10 s")
    sync(laptop, desktop)

    earlier = laptop.update(fact, "The timeout is 20 s")
    later = desktop.update(fact, "The timeout is 30 s")
    laptop.sync()
    assert desktop.sync()["conflicts"] == 1
    laptop.sync()

    assert laptop.state() == desktop.state()
    for each in (laptop, desktop):
        assert each.current() == ["The timeout is 30 s"]
        assert {old.id for old in lineage.versions(each.db, each.get(later))} == {
            fact.id,
            earlier.id,
        }
        assert each.reviews() == [(later.id, earlier.id)]

    laptop.db.execute("UPDATE review SET verdict = 'yes'")
    newcomer = machine("new")
    sync(laptop, desktop, newcomer)
    assert desktop.reviews() == newcomer.reviews() == []


@pytest.mark.parametrize("editor_first", [True, False])
def test_a_pin_and_a_move_pass_to_an_edit_made_meanwhile(laptop, desktop, editor_first):
    fact = laptop.add("The timeout is 10 s", project="shop")
    sync(laptop, desktop)

    edited = laptop.update(fact, "The timeout is 20 s")
    steering.move(desktop.ctx, [desktop.update(fact, pinned=True)], project="", layer=None)
    sync(*[laptop, desktop, laptop, desktop][not editor_first :])

    for each in (laptop, desktop):
        assert (each.get(edited).pinned, each.get(edited).project) == (True, "")


def test_a_project_overrides_a_global_memory_on_every_machine(laptop, desktop):
    everywhere, here = laptop.add("Use npm"), laptop.add("Use pnpm", project="shop")
    lifecycle.supersede(laptop.db, everywhere, here)

    sync(laptop, desktop)

    assert lineage.overridden_in(desktop.db, ("shop", "")) == {everywhere.id: here.id}


def test_a_correction_reaches_the_exchanges_that_stayed_on_the_other_machine(laptop, desktop):
    said = "User: Which port?\nAssistant: The staging gateway listens on port 8443."
    exchange = desktop.add(said, layer=1, origin="conversation", reply_start=18)
    copy = laptop.add("The staging gateway listens on port 8443.", layer=1)
    fact = laptop.add("The staging gateway listens on port 8443.")
    sync(laptop, desktop)

    laptop.update(fact, "The staging gateway listens on port 9443.")
    sync(laptop, desktop, laptop)

    assert desktop.get(exchange).stale
    assert desktop.state()[copy.id] == laptop.state()[copy.id]


def test_what_repeats_a_corrected_value_is_stale_on_a_new_machine_too(laptop, desktop):
    old, copy = laptop.add("The port is 80"), laptop.add("Curl port 80 to check", layer=3)
    laptop.update(old, "The port is 8080")
    lineage.add_repeats(laptop.db, [copy.id], old, lineage.latest(laptop.db, old.id))
    lifecycle.refresh(laptop.db, [copy.id])

    sync(laptop, desktop)

    assert desktop.get(copy).stale
    assert desktop.state() == laptop.state()


def test_a_large_change_is_split_into_files(laptop, desktop, remote, monkeypatch):
    monkeypatch.setattr(records, "FILE_LINES", 2)
    fact = laptop.add("Version 0")
    for version in range(1, 5):
        fact = laptop.update(fact, f"Version {version}")

    sync(laptop, desktop)

    assert len(git(remote, "ls-tree", "-r", "nested-memory").splitlines()) == 3
    assert desktop.state() == laptop.state()


def test_a_fact_outlives_the_forgotten_note_that_it_no_longer_rests_on(laptop, desktop):
    old, new = laptop.add("Tabs, and my code is 1234", layer=1), laptop.add("Tabs", layer=1)
    fact = laptop.add("Use tabs", sources=[old], origin="model")
    sync(laptop, desktop)

    lineage.relink(laptop.db, [fact.id], old.id, new.id)
    laptop.forget(old)
    sync(laptop, desktop, laptop)

    assert lineage.source_ids(desktop.db, fact.id) == [new.id]
    assert desktop.state() == laptop.state()


def test_the_same_edit_on_both_machines_needs_no_review(laptop, desktop):
    fact = laptop.add("The timeout is 10 s")
    sync(laptop, desktop)

    for each in (laptop, desktop):
        each.update(fact, "The timeout is 20 s")
    sync(laptop, desktop, laptop)

    assert (laptop.current(), laptop.reviews()) == (["The timeout is 20 s"], [])


def test_opposite_choices_leave_one_of_the_pair_current(laptop, desktop):
    tabs, spaces = laptop.add("Use tabs"), laptop.add("Use spaces")
    sync(laptop, desktop)

    lifecycle.supersede(laptop.db, tabs, spaces)
    lifecycle.supersede(desktop.db, spaces, tabs)
    sync(laptop, desktop, laptop)

    assert laptop.current() == desktop.current() == ["Use spaces"]


@pytest.mark.parametrize("forgetter_first", [True, False])
def test_forgetting_reaches_what_the_other_machine_distilled(laptop, desktop, forgetter_first):
    note = laptop.add("The vault code is zanzibar", layer=1)
    sync(laptop, desktop)

    laptop.forget(note)
    desktop.update(note, pinned=True)
    desktop.add("Code: zanzibar", sources=[note], origin="model")
    sync(*[laptop, desktop, laptop, desktop][not forgetter_first :])

    for each in (laptop, desktop):
        assert each.memories() == []
    assert b"zanzibar" not in desktop.db.path.read_bytes()


def test_a_purge_removes_forgotten_text_from_the_remote_and_every_copy(laptop, desktop, remote):
    secret, _ = laptop.add("The vault code is zanzibar"), laptop.add("Use tabs")
    sync(laptop, desktop)
    desktop.add("Written before the desktop heard of the purge")

    laptop.forget(secret)
    assert "was rewritten" in laptop.try_sync().result["hint"]
    assert desktop.sync()["sent"] == 1
    laptop.sync()

    assert "zanzibar" not in history(remote)
    for each in (laptop, desktop):
        objects = git(
            transfer_sync.copy_folder(each.ctx.db.path),
            "cat-file",
            "--batch-all-objects",
            "--batch-check",
        )
        blobs = [line.split()[0] for line in objects.splitlines() if " blob " in line]
        assert "zanzibar" not in git(transfer_sync.copy_folder(each.ctx.db.path), "show", *blobs)
        assert each.current() == ["Use tabs", "Written before the desktop heard of the purge"]


def test_exchanges_and_excluded_projects_stay_home_and_their_facts_stand(laptop, desktop, remote):
    laptop.configure(sync_exclude=("git.example.com/work/*",))
    exchange = laptop.add("User: zebra chatter", layer=1, origin="conversation")
    laptop.add("zebra commit", layer=1, origin="commit")
    laptop.add("zebra plans", project="git.example.com/work/api")
    fact = laptop.add("Orders are in Postgres", sources=[exchange], origin="model")
    assert transfer_sync.census(laptop.ctx) == (
        {"global": 1},
        {"exchange": 1, "rebuilt": 1, "excluded": 1},
    )

    sync(laptop, desktop)
    desktop.compress()

    assert "zebra" not in history(remote)
    assert desktop.current() == ["Orders are in Postgres"]
    assert not desktop.get(fact).stale

    laptop.configure(sync_exchanges=True)
    sync(laptop, desktop)
    assert [each.id for each in lineage.sources(desktop.db, fact.id)] == [exchange.id]


@pytest.mark.parametrize(
    "entry",
    ["api", "Work/API", "git.example.com/work", "git@git.example.com:work/api.git", "w*/a*"],
)
def test_an_excluded_project_stays_home_however_it_is_named(laptop, entry):
    laptop.configure(sync_exclude=(entry,))
    laptop.add("Plans", project="git.example.com/work/api")
    laptop.add("Hobby", project="git.example.com/me/rapid")
    projects.rename(laptop.db, "git.example.com/work/api", "git.example.com/new/name")

    assert transfer_sync.census(laptop.ctx) == ({"git.example.com/me/rapid": 1}, {"excluded": 1})


def test_a_renamed_project_keeps_its_memories_on_the_other_machine(laptop, desktop):
    laptop.add("Use tabs", project="old")
    sync(laptop, desktop)
    desktop.add("An exchange", layer=1, origin="conversation", project="old")

    projects.rename(laptop.db, "old", "new", chosen=True)
    sync(laptop, desktop)

    assert projects.names(desktop.db) == ["new"]
    assert projects.alias(desktop.db, "old").project == "new"


def test_a_fact_forgotten_elsewhere_leaves_its_exchange_here(laptop, desktop):
    exchange = laptop.add("User: always use tabs", layer=1, origin="conversation")
    fact = laptop.add("Use tabs", sources=[exchange], origin="model")
    sync(laptop, desktop)

    desktop.forget(fact)
    sync(desktop, laptop)

    assert (laptop.get(fact), laptop.get(exchange)) == (None, None)


def test_two_machines_distill_a_note_once_even_while_apart(model, laptop, desktop):
    laptop.add("We chose SQLite for the cache.", layer=1)
    laptop.add("Releases are cut on Tuesdays.", reconciled=False)
    laptop.add("Releases are signed.", reconciled=False)
    sync(laptop, desktop)

    desktop.compress()
    assert model.requests == []
    laptop.compress()
    calls = len(model.requests)
    sync(laptop, desktop)
    desktop.compress()

    assert 0 < calls == len(model.requests)
    assert desktop.state() == laptop.state()


def test_notes_of_a_machine_that_never_returns_are_distilled_after_all(model, laptop, desktop):
    note = laptop.add("We chose SQLite for the cache.", layer=1)
    sync(laptop, desktop)

    desktop.clock.advance(days=8)
    desktop.sync()

    assert desktop.get(note).pending


def test_a_machine_with_no_model_claims_nothing(laptop, desktop):
    note = laptop.add("We chose SQLite for the cache.", layer=1)
    sync(laptop, desktop)

    assert desktop.get(note).pending


def test_equal_row_numbers_from_different_imports_stay_different_memories(laptop, desktop):
    first = laptop.add("From the laptop's file", id="1", layer=1)
    laptop.add("Its fact", sources=[first])
    second = desktop.add("From the desktop's file", id="1")
    sync(laptop, desktop, laptop)
    assert len(laptop.current()) == len(desktop.current()) == 3

    laptop.forget(first)
    sync(laptop, desktop)

    assert laptop.current() == desktop.current() == [second.content]


def test_a_restored_or_copied_database_catches_up(laptop, desktop, machine, home):
    doomed = laptop.add("Forgotten after the backup")
    laptop.sync()
    with closing(sqlite3.connect(home.path / "restored.db")) as copy:
        laptop.db.backup(copy)
    laptop.forget(doomed)
    laptop.add("Written after the backup")
    laptop.sync()

    restored = machine("restored")
    restored.add("Written after the restore")
    sync(restored, laptop, desktop)

    assert restored.state() == laptop.state() == desktop.state()
    assert desktop.current() == ["Written after the backup", "Written after the restore"]


def test_a_sync_is_due_after_a_change_and_after_the_interval(laptop, clock):
    laptop.add("Before joining")
    assert not transfer_sync.is_due(laptop.ctx)
    assert laptop.db.value("SELECT count(*) FROM sync_changes") == 0
    laptop.sync()
    assert not transfer_sync.is_due(laptop.ctx)

    laptop.add("A change")
    assert transfer_sync.is_due(laptop.ctx)
    laptop.sync()
    clock.advance(minutes=15)
    assert transfer_sync.is_due(laptop.ctx)


def test_changes_made_while_sync_was_off_travel_when_it_is_on_again(laptop, desktop):
    fact = laptop.add("Use tabs", pinned=True)
    sync(laptop, desktop)

    transfer_sync.leave(laptop.ctx)
    laptop.update(fact, pinned=False)
    assert not (
        transfer_sync.is_due(laptop.ctx) or transfer_sync.copy_folder(laptop.ctx.db.path).exists()
    )
    sync(laptop, desktop)

    assert not desktop.get(fact).pinned


@pytest.mark.parametrize("push_works", [True, False])
def test_a_large_file_is_scrubbed_by_a_job_of_its_own(
    laptop, desktop, remote, clock, monkeypatch, push_works
):
    secret = laptop.add("The vault is behind the zanzibar painting.")
    sync(laptop, desktop)
    laptop.forget(secret)
    laptop.sync()
    monkeypatch.setattr(connection, "QUICK_BYTES", 0)
    desktop.add("Something to push.")
    if not push_works:
        git(remote, "config", "receive.maxInputSize", "1")

    assert (desktop.try_sync().status == "done") == push_works
    assert desktop.get(secret) is None
    (waiting,) = jobs.unfinished(desktop.db)
    clock.advance(minutes=1)
    assert (waiting.kind, desktop.run(waiting).status) == ("scrub", "done")
    files = (desktop.db.path, desktop.db.path.with_name("desktop.db-wal"))
    assert not any(b"zanzibar" in each.read_bytes() for each in files)


@pytest.mark.parametrize("forgetter_first", [True, False])
@pytest.mark.parametrize("edited", ["The staging gateway listens on port 8081.", "No gateway."])
def test_an_edit_survives_a_forget_elsewhere(laptop, desktop, forgetter_first, edited):
    fact = laptop.add("The staging gateway listens on port 8080.")
    sync(laptop, desktop)
    laptop.forget(fact)
    desktop.update(fact, edited)
    sync(*((laptop, desktop, laptop) if forgetter_first else (desktop, laptop, desktop)))
    for each in (laptop, desktop):
        assert [memory.content for memory in each.memories()] == [edited]


def test_forgetting_an_old_version_spares_the_edit_that_replaced_it(laptop, desktop, machine):
    fact = laptop.add("The staging gateway listens on port 8080.")
    sync(laptop, desktop)
    edit = desktop.update(fact, "The staging gateway listens on port 8080 behind the proxy.")
    sync(desktop, laptop)
    laptop.forget(fact)
    newcomer = machine("new")

    sync(laptop, desktop, newcomer, laptop)

    assert laptop.current() == desktop.current() == newcomer.current() == [edit.content]


def test_what_was_distilled_only_from_an_excluded_project_stays_home(laptop, desktop):
    laptop.configure(sync_exclude=("employer",))
    at_work = laptop.add("Ship the merger tool on Fridays.", project="employer")
    at_home = laptop.add("Ship the blog on Fridays.", project="blog")
    habit = laptop.add("Test the merger tool, then ship it.", layer=3, sources=[at_work])
    laptop.add("Works on a merger.", layer=4, sources=[habit])
    shared = laptop.add("Ship on Fridays.", layer=3, sources=[at_work, at_home])

    sync(laptop, desktop)

    assert desktop.current() == [shared.content, at_home.content]
