"""What is forgotten is gone from every copy that we made, and nothing else deletes."""

import json
import sqlite3
from contextlib import closing

import anyio
import pytest

from scripts.harness.model_server import Answer
from scripts.harness.repository import Repository
from tests.support import mcp_client

ADDRESS = "Remember: my home address is 12 Zanzibar Street."


def forget(user, *ids):
    return user.json("forget", *ids, "--yes")


def automatic_backup(user):
    user.nmem("backup", backup := user.db.with_name(f"{user.db.name}.2026-01-05.bak"))
    return backup


def objects_in(remote):
    everything = ("--git-dir", remote, "cat-file", "--batch-all-objects", "--batch")
    return Repository(remote.parent / "scratch").git(*everything, errors="replace")


def test_the_words_leave_the_exchange_and_its_other_facts_stand(user):
    user.say(f"{ADDRESS} We always use pnpm.", "Saved Zanzibar Street. The install works.")
    assert "cuts the sentences" in user.nmem("forget", user.id_of("address"), "--dry-run")
    assert len(forget(user, user.id_of("address"))["trimmed"]) == 1
    assert user.notes() == [
        "User: [forgotten] We always use pnpm.\n"
        "Assistant: Saved [forgotten] [forgotten]. The install works."
    ]
    assert "pnpm" in user.orders()
    user.nmem("capture", "--all")
    user.work()
    assert user.files_with("zanzibar") == []


def test_the_rest_of_an_exchange_stays_here_and_in_every_backup(user):
    asked, found = "Why does checkout crash?", "It reads a null total in cart.ts."
    user.say(f"From now on, use pnpm for the checkout service. {asked}", found)
    backup = automatic_backup(user)
    user.nmem("backup", "mine.db")
    forget(user, user.id_of("pnpm"))
    left = [f"User: [forgotten] Why does [forgotten] crash?\nAssistant: {found}"]
    assert user.notes() == left
    for each in (backup, "mine.db"):
        user.nmem("restore", each, "--yes")
        assert (user.texts(), user.files_with("pnpm")) == (left, [])


@pytest.mark.parametrize("fact", ["The user lives on Zanzibar Street.", "用户住在那条街上"])
def test_the_words_leave_a_note_that_a_model_reworded(user, model, fact):
    user.add("btw I moved to Zanzibar Street", layer=1)
    model.script = [Answer({"memories": [{"text": fact, "sources": ["i1"]}]})]
    user.compress()
    forget(user, user.id_of(fact))
    assert user.files_with("zanzibar") == []


def test_the_earlier_versions_go_too(user):
    first = user.add("The vault code is zanzibar")
    last = user.json("edit", first, "--content", "The vault has a code")["id"]
    assert forget(user, last)["forgotten"] == [last, first]
    assert user.files_with("zanzibar") == []


def test_a_turn_that_waits_for_the_worker_loses_the_words(user):
    fact = user.add("The vault code is zanzibar")
    said = [{"role": "user", "content": "Note that the vault code is zanzibar, and fix the logo"}]
    turn = {"session_id": "s", "cwd": str(user.folder), "messages": said}
    user.nmem("hook", "turn", stdin=json.dumps(turn))
    forget(user, fact)
    user.work()
    assert (len(user.notes()), user.files_with("zanzibar")) == (1, [])


def test_automatic_backups_lose_the_text_and_keep_the_rest(user):
    secret, _ = user.add("The vault code is zanzibar"), user.add("Use tabs")
    backup = automatic_backup(user)
    user.nmem("restore", backup, "--yes")
    damaged = user.db.with_name(f"{user.db.name}.damaged-2026-01-06.bak")
    damaged.write_bytes(bytes(100) + backup.read_bytes()[100:])
    assert f"{damaged} cannot be edited" in user.nmem("forget", secret, "--dry-run")
    forget(user, secret)
    assert user.files_with("zanzibar") == []
    user.nmem("restore", backup, "--yes")
    assert user.json("search", "tabs")["results"][0]["content"] == "Use tabs"


def test_the_users_own_copies_are_named_and_left_alone(user, home):
    user.nmem("backup", "before.db")
    secret = user.add("The vault code is zanzibar")
    user.nmem("backup", "mine.db")
    with (home.work / "export.jsonl").open("w") as export:
        home.start("export", stdout=export).wait()
    named = [str(user.folder / each) for each in ("export.jsonl", "mine.db")]
    assert forget(user, secret)["copies"] == named
    assert b"zanzibar" in (user.folder / "mine.db").read_bytes()


@pytest.mark.parametrize("lost", [False, True])
def test_a_restore_does_not_bring_it_back_unless_asked(user, lost):
    secret, _ = user.add("The vault code is zanzibar"), user.add("Use tabs")
    user.nmem("backup", "mine.db")
    forget(user, secret)
    if lost:
        user.db.unlink()
    assert "left out 1" in user.nmem("restore", "mine.db", "--yes")
    assert (user.facts(), user.files_with("zanzibar")) == (["Use tabs"], [])
    user.nmem("restore", "mine.db", "--yes", "--include-forgotten")
    assert len(user.facts()) == 2


@pytest.fixture
def machines(user):
    laptop, desktop, remote = user.machine("laptop"), user.machine("desktop"), user.remote()
    laptop.sync(remote), desktop.sync(remote)
    return laptop, desktop, remote


def converge(*machines):
    for each in (*machines, *machines):
        assert each.sync()["status"] == "done"


def test_the_text_leaves_the_remotes_history_with_no_further_command(user, machines):
    laptop, desktop, remote = machines
    user.configure(sync_minutes=0)
    secret, _ = laptop.add("The vault code is zanzibar"), laptop.add("Use tabs")
    converge(laptop, desktop)
    assert "zanzibar" in objects_in(remote)
    forget(laptop, secret)
    laptop.work()
    assert "zanzibar" not in objects_in(remote)
    desktop.sync()
    assert (desktop.facts(), desktop.files_with("zanzibar")) == (["Use tabs"], [])
    assert "zanzibar" not in objects_in(desktop.db.with_name("memory.db-sync"))


@pytest.mark.parametrize("note", ["We use pnpm. The vault code is zanzibar.", "We use pnpm."])
def test_the_other_facts_of_a_note_that_was_cut_stand_on_every_machine(user, machines, model, note):
    laptop, desktop, remote = machines
    laptop.add(note, layer=1)
    facts = ["The vault code is zanzibar", "The project uses pnpm"]
    model.script = [Answer({"memories": [{"text": each, "sources": ["i1"]} for each in facts]})]
    laptop.compress()
    converge(laptop, desktop)
    forget(laptop, laptop.id_of("vault"))
    converge(laptop, desktop)
    (third := user.machine("third")).sync(remote)
    for each in (laptop, desktop, third):
        assert (each.facts(), each.files_with("zanzibar")) == (facts[1:], [])
        assert each.notes() == laptop.notes()


def test_a_remote_that_refuses_is_reported_and_the_tombstone_still_travels(machines):
    laptop, desktop, remote = machines
    setting = ("--git-dir", remote, "config", "receive.denyNonFastForwards")
    Repository(remote.parent / "scratch").git(*setting, "true")
    secret = laptop.add("The vault code is zanzibar")
    converge(laptop, desktop)
    forget(laptop, secret)
    laptop.work()
    laptop.add("Use tabs")
    laptop.work()
    assert "still in the sync remote's history" in laptop.start().notice
    desktop.sync()
    assert "zanzibar" not in str(desktop.facts())
    Repository(remote.parent / "scratch").git(*setting, "false")
    laptop.sync()
    assert "zanzibar" not in objects_in(remote) and not laptop.json("stats")["warnings"]


def test_a_rewrite_survives_a_forget_on_another_machine(machines):
    laptop, desktop, _ = machines
    standup, rewritten = laptop.add("Standup is at nine"), "Standup is at nine, in the small room"
    converge(laptop, desktop)
    forget(laptop, standup)
    desktop.nmem("edit", standup, "--content", rewritten)
    converge(laptop, desktop)
    assert laptop.facts() == desktop.facts() == [rewritten]


def test_a_restore_leaves_sync_as_it_is_now(user):
    remote = user.remote()
    user.nmem("backup", "before.db")
    user.sync(remote)
    user.nmem("backup", "during.db")
    user.nmem("restore", "before.db", "--yes")
    assert user.json("sync", "--dry-run")["remote"] == str(remote)
    user.nmem("sync", "--off")
    user.nmem("restore", "during.db", "--yes")
    assert "no remote yet" in user.nmem("sync", "--dry-run", exits=2)


def test_an_edited_exchange_stays_at_home(machines):
    laptop, _, remote = machines
    laptop.say("Fix the zanzibar invoice for Dana")
    trimmed = "User: Fix the zanzibar invoice\nAssistant: Noted."
    laptop.nmem("edit", laptop.id_of("Dana", layer=1), "--content", trimmed)
    laptop.sync()
    assert "zanzibar" not in objects_in(remote)


def test_changes_to_different_fields_all_hold(machines):
    laptop, desktop, _ = machines
    edited, weighed = laptop.add("Use tabs"), laptop.add("Deploy on Tuesday")
    converge(laptop, desktop)
    laptop.nmem("mute", edited)
    desktop.nmem("edit", edited, "--content", "Use tabs in Makefiles")
    laptop.nmem("edit", weighed, "--importance", 0.2)
    desktop.nmem("edit", weighed, "--importance", 0.9)
    laptop.nmem("edit", weighed, "--tags", "release")
    converge(laptop, desktop)
    for each in (laptop, desktop):
        assert each.show(each.id_of("Makefiles"))["muted"]
        assert (each.show(weighed)["importance"], each.show(weighed)["tags"]) == (0.9, ["release"])


def test_the_first_sync_needs_the_users_word(user):
    user.nmem("enqueue", "sync", user.remote(), exits=1)
    assert user.json("jobs")["jobs"] == []


def test_a_merge_asks_and_is_backed_up(user):
    user.add("Use tabs", "--project", "shop"), user.add("Use spaces", "--project", "store")
    user.nmem("projects", "merge", "shop", "store", exits=1)
    user.nmem("projects", "merge", "shop", "store", stdin="y\n")
    assert len(user.texts("--project", "store")) == 2
    user.nmem("restore", f"{user.db}.merge.bak", "--yes")
    assert user.texts("--project", "store") == ["Use spaces"]


@pytest.mark.parametrize("lines", [6, 2_000])
def test_a_changed_file_retires_its_old_lines_and_pairs_none(user, lines):
    def bring(wording):
        text = "".join(f"- {wording(n)}\n" for n in range(lines))
        (user.folder / "notes.md").write_text(text)
        return user.json("import", "notes.md")

    bring(lambda n: f"Service s{n} listens on port {n}")
    again = bring(lambda n: f"Service s{n} listens on port {n}" if n % 3 else f"Lunch is at {n}")
    rows = [json.loads(each) for each in user.nmem("export").splitlines()]
    retired = [each for each in rows if each["status"] == "superseded"]
    assert len(retired) == again["replaced"] == len(range(0, lines, 3))
    assert not any("superseded_by" in each or "Lunch" in each["content"] for each in retired)


def test_a_comment_ends_with_its_bullet_and_yaml_is_refused(user):
    (user.folder / "notes.md").write_text("- Open with <!--\n- Use tabs\n- Close with -->\n")
    (user.folder / "notes.yaml").write_text("- content: Use spaces\n  layer: 2\n")
    user.nmem("import", "notes.md")
    assert "YAML" in user.nmem("import", "notes.yaml", exits=1)
    assert user.facts() == ["Open with <!--", "Use tabs", "Close with -->"]


@pytest.mark.anyio
async def test_a_forget_that_is_cancelled_while_it_waits_deletes_nothing(user, home):
    fact = user.tool("add", content="Use tabs")["id"]
    async with mcp_client.connect(home) as client:
        await mcp_client.call(client, "memory_stats")
        with closing(sqlite3.connect(home.db, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with anyio.move_on_after(1):
                await client.call_tool("memory_forget", {"id": fact})
            await mcp_client.call(client, "memory_stats")  # The server has read the cancellation.
        await mcp_client.call(client, "memory_add", content="Use pnpm")
    assert user.notes() == ["Use tabs", "Use pnpm"]
