import json
import sys

import pytest

from nested_memory import __version__
from nested_memory.store import lineage
from scripts.harness import REPO


def test_what_is_added_is_found_listed_and_counted(home):
    added = home.json("add", "-", "--tags", "db,Infra", "--tags", "x", stdin="We chose SQLite\n")
    [found] = home.json("search", "why", "sqlite?")["results"]
    assert (found["id"], found["content"]) == (added["id"], "We chose SQLite")
    assert "We chose SQLite #db #infra #x" in home.run("list").stdout
    assert "score" in home.run("search", "sqlite", "--explain").stdout
    assert "1 of 50" in home.run("stats").stdout


def test_a_text_may_start_with_a_dash(home):
    home.json("add", "--force is banned", "--source", "- a list")
    [found] = home.json("search", "- force")["results"]
    assert (found["content"], found["source"]) == ("--force is banned", "- a list")


def test_a_text_that_starts_with_a_dash_may_follow_a_flag(home):
    stored = home.json("add", "--global", "- a bullet")
    assert home.json("show", stored["id"])["content"] == "- a bullet"


def test_no_match_is_a_success_that_points_to_other_projects(home, remember):
    remember("The limit is 500", project="blog")
    done = home.run("search", "limit", "--project", "shop")
    assert done.stdout == ""
    assert "blog" in done.stderr
    assert "No memories" in home.run("search", "zebra").stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["add", "a", "--layer", "9"], 2, "layer takes 1 to 4"),
        (["add", "a", "--global", "--project", "x"], 2, "disagree"),
        (["list", "--db", " "], 2, "--db is blank"),
        (["show", "nope"], 1, "No memory has the id"),
        (["tool", "memory_stats"], 2, "a JSON object"),
        (["add", "-"], 2, "over the limit of 100,000"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(home, arguments, code, message):
    done = home.run(*arguments, check=False, stdin="x" * 500_000)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr


def test_markup_and_escapes_are_shown_as_text(home, remember):
    stored = remember("[bold]loud[/bold] :smile: \x1b[31mred \x9b2J", tags=("\x1b]0;t",))
    for command in (["list"], ["show", stored.id], ["search", "loud"]):
        shown = home.run(*command).stdout
        assert r"[bold]loud[/bold] :smile: \x1b[31mred \x9b2J" in shown
        assert "\x1b" not in shown
    assert "\x9b" not in home.run("list", "--json").stdout


@pytest.mark.parametrize(
    "env",
    [
        {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        {"PYTHONIOENCODING": "cp1252"},
    ],
)
def test_a_poor_console_neither_crashes_nor_garbles_what_is_stored(home, env):
    home.run("add", "café 订单", env=env)
    home.run("add", "-", stdin="café 订单", env=env)
    assert "caf" in home.run("list", env=env).stdout
    found = home.json("search", "订单", env=env)["results"]
    assert [each["content"] for each in found] == ["café 订单"] * 2


def test_add_mentions_redaction_and_what_it_may_outdate(home, remember):
    old = remember("The staging database listens on port 5432", layer=2)
    text = "The staging database listens on port 6432 <private>ssh</private>"
    done = home.run("add", text, "--layer", "2", "--global")
    assert "Redacted before storing: private span" in done.stderr
    assert old.id[:8] in done.stderr


def test_show_draws_the_lineage_and_history(home, ctx, remember):
    old = remember("old procedure", layer=3)
    top = remember("the procedure", layer=3, replaces=[old.id])
    fact = remember("the fact", layer=2)
    lineage.link(ctx.db, top.id, [fact.id])
    lineage.link(ctx.db, fact.id, [remember(f"note {n}").id for n in range(27)])
    shown = home.run("show", top.id[:6]).stdout
    assert f"└── {fact.id[:8]}  L2  2026-03-02  the fact\n    ├── " in shown
    assert "… and 2 more" in shown
    assert "(superseded) old procedure" in shown.partition("History")[2]


def test_edit_takes_options_or_opens_the_editor(home, remember):
    stored = remember("limit is 100", layer=2)
    assert "(pinned) limit is 100" in home.run("edit", stored.id, "--pin").stdout
    assert "set EDITOR" in home.run("edit", stored.id, check=False).stderr
    script = home.work / "editor.py"
    script.write_text("import sys; open(sys.argv[1], 'w').write('limit is 500\\n')")
    edited = home.json("edit", stored.id, env={"EDITOR": f"{sys.executable} {script}"})
    assert (edited["content"], edited["pinned"]) == ("limit is 500", True)
    failing = {"EDITOR": f"{sys.executable} -c exit(1)"}
    assert "nothing was changed" in home.run("edit", edited["id"], env=failing, check=False).stderr
    assert home.json("edit", stored.id, "--content", "limit is 9")["content"] == "limit is 9"


def test_editing_by_an_old_id_does_not_bring_the_old_text_back(home, memory, remember):
    old = remember("limit is 100", layer=2)
    new = memory.update(old.id, content="limit is 500")
    assert home.json("edit", old.id, env={"EDITOR": f"{sys.executable} -c pass"}) == new


def test_forget_asks_first(home, memory, remember):
    stored = remember("an embarrassing note")
    refused = home.run("forget", stored.id, check=False)
    assert refused.returncode == 1
    assert "an embarrassing note" in refused.stderr
    assert memory.list()["results"]
    assert stored.id in home.run("forget", stored.id, stdin="y\n").stdout
    assert not memory.list()["results"]


def test_entities_are_a_table(home, memory):
    assert "No entities" in home.run("entities").stderr
    memory.add("note", entities=[{"name": "Stripe", "type": "tool"}])
    assert home.run("entities", "--type", "tool").stdout.split()[-3:] == ["1", "tool", "Stripe"]


def test_tools_run_from_json_on_stdin(home):
    assert len(json.loads(home.run("tool", "--list").stdout)) == 11
    reply = home.run("tool", "memory_add", stdin='{"content": "hello", "layer": "L3"}').stdout
    assert json.loads(reply)["layer"] == 3


def test_the_demo_spends_no_key_and_leaves_no_trace(home, model):
    shown = home.run("demo").stdout
    facts, procedure, profile = shown.split("$ nmem list --layer")[1:]
    assert "Never deploy on Friday" in facts and "Had a look" not in facts
    assert "To deploy:" in procedure and "with care" in profile.partition("$ nmem briefing")[0]
    assert "scripted" in shown
    assert model.requests == home.processes() == []
    assert not home.db.exists()


def test_the_package_runs_as_a_module(home):
    done = home.run("--version", program=[sys.executable, "-m", "nested_memory"], cwd=REPO)
    assert done.stdout == f"nested-memory {__version__}\n"
