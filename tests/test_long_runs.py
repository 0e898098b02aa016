"""Long unbroken runs and mangled files, through every door by which users' text comes in.

Nothing is timed. At these lengths a pattern that backtracks never finishes.
"""

import ast
import json
import random
import re
from contextlib import suppress
from functools import cache
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nested_memory import validate
from nested_memory.hosts import files
from nested_memory.text import failures, shell
from scripts.harness import REPO, transcripts
from tests.install.support import write

ALPHABETS = [
    "0123456789abcdef",
    "订单库存数据",
    "a",
    "1",
    "\n",
    " ",
    "a.",
    "a/",
    "-",
    "(",
    '"',
    "`",
    "<",
    "aB_",
]
METHODS = {"match": "match", "fullmatch": "fullmatch"} | dict.fromkeys(
    ("search", "findall", "finditer", "sub", "subn", "split"), "findall"
)
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def pieces(*parts):
    return st.lists(st.sampled_from(parts), max_size=40).map("".join)


@pytest.mark.parametrize("alphabet", ALPHABETS, ids=ascii)
def test_a_long_run_passes_through_every_door(user, alphabet):
    run = "".join(random.Random(1).choices(alphabet, k=validate.MAX_CONTENT - 100))
    text = f"We decided on the zebra {run} because it is the only one."
    user.repository().commit(text[:40_000], {"a.py": f"x = {run}"})
    user.add(text, "--importance", "0.9", layer=1)
    user.add("Lint first", "--before", "git commit", "--unless-ran", "make lint")
    talk = user.start()
    talk.prompt(text)
    talk.attempt(f"git commit {run}")
    talk.run(f"make {run}", f"Error: {run}", failed=True)
    talk.reply(text)
    talk.end()
    user.nmem("import", write(user.folder / "NOTES.md", f"- {text}".encode()))

    assert user.compress()["status"] == "done"
    assert {each["status"] for each in user.json("jobs")["jobs"]} <= {"done", "queued"}
    assert user.json("search", "zebra")["results"]


@cache
def patterns():
    """Map each pattern of the source to the way it is run, unless it is built at run time."""
    found = {}
    for path in (REPO / "nested_memory").rglob("*.py"):
        parts = path.relative_to(REPO).with_suffix("").parts
        names = vars(import_module(".".join(parts).removesuffix(".__init__")))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Call(ast.Attribute(owner, method), [first, *_]) if method in METHODS:
                    is_compiled = ast.unparse(owner) != "re"
                    with suppress(NameError):
                        pattern = eval(ast.unparse(owner if is_compiled else first), names)
                        if isinstance(pattern, re.Pattern) or not is_compiled:
                            run = getattr(re.compile(pattern), METHODS[method])
                            found[f"{path.name}:{node.lineno}"] = run
    return found


@pytest.mark.parametrize("alphabet", ALPHABETS, ids=ascii)
def test_every_pattern_gets_through_a_long_run(alphabet):
    text = "x " + "".join(random.Random(1).choices(alphabet, k=200_000)) + "\0"

    for run in patterns().values():
        run(text if isinstance(run.__self__.pattern, str) else text.encode())

    assert len(patterns()) > 250


@seeded
@given(
    pieces(*"'\"\\;&|()<>$#\n ", "<<EOF", "EOF", "git", "cd", "bash -c", "sed -i", "a.py", "X=1")
)
def test_any_line_parses_as_shell(line):
    assert all(step.words for step in shell.steps_of(line))
    assert all(each.startswith("/") for each in shell.files_changed(line, "/work"))
    assert all(each.startswith("/") for each in shell.files_read(line, "/work"))
    failure = failures.find_failure(line, "error: unknown option -i", 2, "/work")
    assert not failure or failure.step in shell.steps_of(line)


@seeded
@given(pieces(*'{}[],:"\n ', '"a"', '"a": 1', "// }\n", "/* , */", '"//"', '{"b": [2]}'))
def test_an_edit_of_json_with_comments_changes_only_its_key(inner):
    text, before = f"{{{inner}}}", None
    with suppress(ValueError):
        before = files.JSON_WITH_COMMENTS.parse(text)
    if before is not None:
        after = before | {"ours": {"on": True}}
        assert files.JSON_WITH_COMMENTS.parse(files.JSON_WITH_COMMENTS.write(text, after)) == after


def test_any_front_matter_leaves_the_rule_to_import(user):
    chance = random.Random(1)
    parts = [*"[]{}:&*!|>'\"\n\t-# ", "paths", "name", "globs: ", "type: ", "2026-13-01", "!!x"]
    for number in range(60):
        matter = "".join(chance.choices(parts, k=chance.randrange(12)))
        rule = f"Always run check{number} before a release."
        path = write(user.folder / f"{number}.md", f"---\n{matter}\n---\n\n- {rule}\n".encode())
        user.nmem("import", path)

        assert f"check{number} " in user.nmem("export"), matter


def test_a_mangled_record_costs_a_transcript_no_other_turn(user):
    def mangled(value):
        if isinstance(value, dict) and chance.random() < 0.95:
            return {key: mangled(each) for key, each in value.items()}
        if isinstance(value, list) and chance.random() < 0.8:
            return [mangled(each) for each in value]
        return chance.choice([value] * 20 + [None, 7, "", [], {}, [None], "\ud800"])

    chance = random.Random(1)
    talk = user.start()
    for _ in range(200):
        tools = transcripts.tool_use(
            chance.choice(["Bash", "Edit", "TodoWrite", "ExitPlanMode", "AskUserQuestion"]),
            {"command": "make", "file_path": "a.py", "todos": [{"content": "a", "status": "b"}]},
            {"plan": "A plan", "answers": {"Which?": "This"}},
        )
        records = [transcripts.prompt("Go on"), *tools, transcripts.reply("Done")]
        talk.write()
        with talk.transcript.open("a") as file:
            file.writelines(json.dumps(mangled(each)) + "\n" for each in records)
    talk.say("We decided to keep the invoices in Postgres.")
    talk.end()

    assert "Postgres" in user.nmem("search", "invoices")
