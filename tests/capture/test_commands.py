"""Lessons from commands, from a transcript to what the next conversation is told."""

from datetime import timedelta
from itertools import count

import pytest

from nested_memory import tasks
from nested_memory.cli import views
from nested_memory.context import enter_project
from nested_memory.hooks import events
from nested_memory.memories import forgetting, writing
from nested_memory.store import conversations, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.conversations import Conversation
from scripts.harness.transcripts import append, prompt, reply, tool_use
from scripts.harness.worker import drain

NO_PYTEST = "/bin/bash: line 1: pytest: command not found"
RED = "FAILED tests/test_cart.py::test_total - AssertionError\n1 failed, 3 passed"
LESSON = "`pytest …` fails here (pytest: command not found). What worked: `uv run pytest …`."


def ok(command, output="done"):
    return "Bash", {"command": command}, False, output


def fails(command, output):
    return "Bash", {"command": command}, True, f"Exit code 1\n{output}"


def edit():
    return "Edit", {"file_path": "a.py"}, False, ""


def stumble(name):
    return fails(f"pytest tests/{name}.py", NO_PYTEST), ok(f"uv run pytest tests/{name}.py")


@pytest.fixture
def shop(ctx, home):
    return enter_project(ctx, home.work)


@pytest.fixture
def converse(shop, home):
    """Capture a conversation that made these tool calls."""
    numbers = count(1)

    def run(*calls, session=None, folder="", subagent=()):
        session = session or f"past-{next(numbers)}"
        fields = {"sessionId": session, "cwd": str(home.work / folder)}

        def records(made, **more):
            for name, given, failed, output in made:
                yield from tool_use(name, given, failed=failed, output=output, **fields, **more)

        path = home.path / f"{session}.jsonl"
        append(path, prompt("Go on", **fields), *records(calls), reply("Done.", **fields))
        append(home.path / session / "subagents/a.jsonl", *records(subagent, isSidechain=True))
        tasks.enqueue(shop, "capture", project=shop.project, args={"transcript": str(path)})
        drain(tasks.Runner(shop))

    return run


@pytest.fixture
def lessons(ctx):
    return lambda: memory_store.select(ctx.db, "WHERE layer = 3 AND status = 'current'")


@pytest.fixture
def told(home):
    def fire(name, session="now", **fields):
        payload = {"hook_event_name": name, "session_id": session, "cwd": str(home.work)}
        output = events.answer(payload | fields).get("hookSpecificOutput", {})
        return output.get("additionalContext", "")

    return fire


@pytest.fixture
def learned(converse, lessons):
    converse(*stumble("cart"))
    converse(*stumble("tax"))
    [lesson] = lessons()
    return lesson


def test_a_rare_failure_leaves_the_briefing_until_it_recurs(shop, learned, converse, told):
    assert LESSON in told("SessionStart")
    for number in range(26):
        conversations.save(
            shop.db, Conversation(f"quiet-{number}", shop.project, "", shop.now() + timedelta(1))
        )
    assert LESSON not in told("SessionStart", session="later")
    converse(*stumble("user"))
    assert LESSON in told("SessionStart", session="after it recurred")


def test_one_conversation_teaches_nothing_however_often_it_fails(converse, lessons):
    converse(*stumble("cart"), *stumble("tax"), session="only")
    converse(*stumble("user"), session="only")
    assert lessons() == []


@pytest.mark.parametrize(
    "command, error",
    [
        ("go test ./...", "go: go.mod file not found in current directory or any parent directory"),
        ("mvn test", "The JAVA_HOME environment variable is not defined correctly"),
        ("dotnet test", "MSBUILD : error MSB1003: Specify a project or solution file."),
    ],
)
def test_a_wrong_environment_is_learned_in_other_toolchains(converse, lessons, command, error):
    for _ in range(2):
        converse(fails(command, error), ok(f"./dev {command}"))
    [lesson] = lessons()
    assert f"What worked: `./dev {command.split()[0]}" in lesson.content


def test_the_third_conversation_and_its_subagents_are_warned(ctx, learned, told):
    assert (learned.content, learned.origin, learned.pending) == (LESSON, "commands", False)
    evidence = lineage.sources(ctx.db, learned.id)
    assert ["tests/cart.py" in each.content for each in evidence] == [True, False]
    assert not any(each.pending for each in evidence)
    briefing = told("SessionStart")
    assert LESSON in briefing.partition("## Procedures")[2]
    assert LESSON in told("SubagentStart", agent_id="a1")
    assert "tests/cart.py" not in told("UserPromptSubmit", prompt="Why did pytest on cart.py fail?")


def test_the_remedy_is_told_once_when_the_error_recurs_even_behind_a_pipe(learned, told):
    again = {"tool_name": "Bash", "tool_input": {"command": "pytest -k refund"}}
    told("SessionStart")
    assert told("PostToolUseFailure", **again, error=f"Exit code 1\n{RED}") == ""
    assert LESSON in told("PostToolUseFailure", **again, error=f"Exit code 127\n{NO_PYTEST}")
    assert told("PostToolUseFailure", **again, error=f"Exit code 127\n{NO_PYTEST}") == ""
    piped = again | {"tool_input": {"command": "pytest 2>&1 | tail -5"}}
    assert LESSON in told("PostToolUse", "other", **piped, tool_response={"stdout": NO_PYTEST})


@pytest.mark.parametrize(
    ("wrong", "error", "right"),
    [
        ("python build.py", "zsh:1: command not found: python", "python3 build.py"),
        ("pytest", NO_PYTEST, "source .venv/bin/activate && pytest"),
        ("timeout 60 go vet", "(eval):1: command not found: timeout", "go vet"),
        ("npm test", 'npm error Missing script: "test"', "npm run test:unit"),
        ("npm test", "npm error enoent Could not read package.json", "cd web && npm test"),
        ("npm run types", 'npm error Missing script: "types"', "npx tsc --noEmit"),
        ("npm ci", "npm error code EUNSUPPORTEDPROTOCOL", "pnpm ci"),
        ("cat -A notes", "cat: illegal option -- A", "cat -vet notes"),
        ("gh pr diff --stat", "unknown flag: --stat", "gh pr diff --name-only"),
        ("gh pr view", "GraphQL: Projects (classic) is being deprecated", "gh pr view --json body"),
        ("gh api a/b?page=2", "zsh: no matches found: a/b?page=2", "gh api 'a/b?page=2'"),
        ("pytest", f"E  ModuleNotFoundError: No module named 'app'\n{RED}", "PYTHONPATH=. pytest"),
        ("git log main", "fatal: ambiguous argument 'main': unknown revision", "git log master"),
        ("./seed", "Error: the database is not migrated", "./seed --migrate"),
    ],
)
@pytest.mark.parametrize("piped", [False, True])
def test_a_failure_of_form_tool_or_environment_is_learned(
    converse, lessons, wrong, error, right, piped
):
    failure = ok(f"{wrong} 2>&1 | tail -20", error) if piped else fails(wrong, error)
    for _ in range(2):
        converse(failure, ok("ls -la"), ok(right), ok("git status"))
    [lesson] = lessons()
    assert lesson.content.startswith(f"`{wrong}` fails here")
    assert lesson.content.endswith(f"What worked: `{right}`.")


CANCELLED = "<tool_use_error>Sibling tool call errored</tool_use_error>"


@pytest.mark.parametrize(
    "calls",
    [
        [fails("pytest", RED), ok("pytest -k cart")],
        [fails("eslint .", "a.js\n  3:1  error  'x' is not defined"), ok("eslint . --fix")],
        [fails("./seed", "Error: the cart is not valid"), edit(), ok("./seed -v")],
        [("Bash", {"command": "make a"}, True, CANCELLED), ok("make a -j1")],
        [ok("cat ci.log | tail", NO_PYTEST), ok("uv run pytest")],
        [fails("cat a.py", "cat: a.py: No such file or directory"), ok("cat src/a.py")],
        [fails("cd web && make", "(eval):cd:1: no such file or directory: web"), ok("make")],
        [fails("pytest", NO_PYTEST), ok("which pytest; pip install pytest"), ok("pytest")],
        [fails("pytest", NO_PYTEST), ok("git status")],
        [ok("npm ci | tail", "npm warn x is being deprecated"), ok("npm ci --quiet")],
        [fails("git push", "error: failed to push some refs"), ok("git push --force")],
    ],
)
def test_findings_cancellations_and_passing_states_are_not(converse, lessons, calls):
    converse(*calls)
    converse(*calls)
    assert lessons() == []


def test_a_red_test_shows_that_a_remedy_runs_and_a_subagent_counts(converse, lessons):
    converse(fails("pytest a.py", NO_PYTEST), fails("uv run pytest a.py", RED))
    converse(subagent=[fails("pytest b.py", NO_PYTEST)])
    assert [each.content for each in lessons()] == [LESSON]


def test_a_remedy_may_come_after_the_user_has_answered(converse, lessons):
    converse(fails("pytest a.py", NO_PYTEST))
    converse(fails("pytest b.py", NO_PYTEST), session="long")
    converse(ok("uv run pytest b.py"), session="long")
    assert [each.content for each in lessons()] == [LESSON]


def test_it_retires_when_the_command_works_and_can_return(learned, converse, lessons, told):
    converse(ok("uv run pytest"), ok("pytest 2>&1 | wc -l", "1"), ok("pytest || true"))
    assert learned in lessons()
    converse(ok("pytest -q"))
    assert "fails here" not in told("SessionStart")
    converse(*stumble("cart"))
    assert not any("fails here" in each.content for each in lessons())
    converse(*stumble("tax"))
    assert LESSON in told("SessionStart", "later")


def test_working_in_another_folder_does_not_retire_it(home, converse, lessons):
    (home.work / ".git").mkdir()
    (home.work / ".git/HEAD").write_text("ref: refs/heads/main\n")
    for _ in range(2):
        converse(fails("npm start", 'npm error Missing script: "start"'), ok("cd web; npm start"))
    converse(ok("npm start"), folder="web")
    assert len(lessons()) == 1


def test_a_forgotten_lesson_stays_away_and_leaves_no_command(shop, learned, converse, lessons):
    forgetting.forget(shop, learned.id)
    converse(*stumble("a")[:1], ok("python -m pytest"))
    converse(*stumble("b"))
    assert not any("fails here" in each.content for each in lessons())
    assert shop.db.value("SELECT count(*) FROM incidents") == 0


def test_forgetting_a_conversation_takes_its_commands_along(shop, converse, notes):
    converse(*stumble("cart"))
    forgetting.forget(shop, notes()[0].id)
    assert b"uv run" not in shop.settings.db.read_bytes()


def test_the_users_version_is_told_and_never_retired(shop, learned, converse, told):
    writing.update(shop, learned.id, "Run the tests with `make check`.")
    converse(ok("pytest"))
    converse(*stumble("a"))
    call = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "error": NO_PYTEST}
    assert "make check" in told("PostToolUseFailure", **call)


def test_no_secret_and_no_other_output_is_kept(ctx, converse, lessons):
    token = "ghp_" + "a1B2c3D4e5" * 4
    for _ in range(2):
        converse(
            fails(f"GH_TOKEN={token} hub sync", "customer list\nsh: hub: command not found"),
            ok(f"GH_TOKEN={token} gh repo sync", "customer list"),
        )
    assert lessons()
    stored = "".join(ctx.db.iterdump())
    assert token not in stored
    assert "customer list" not in stored


def test_a_secret_that_the_error_repeats_is_not_kept(ctx, converse):
    converse(fails("API_TOKEN=x9Kq27LmPz41 ./push", "Error: x9Kq27LmPz41 is not accepted"))
    assert ctx.db.column("SELECT error FROM incidents") == ["Error: … is not accepted"]


@pytest.mark.parametrize(
    "command", ["", "'", "cd", "cd\0x && make", "A=1", "((|", "<<X\n" * 500, "\ud83d -x", "cat <<"]
)
def test_an_odd_command_does_not_stop_the_capture(converse, notes, command):
    converse(fails(command, "error: unknown option -x"), ok(command), fails(command, ""))
    assert len(notes()) == 1


def test_recurrences_are_counted_by_conversation(ctx, learned, converse):
    def counts(start):
        [found] = conversations.recurrences(ctx.db, None, start)
        return found.before, found.since, found.recently

    assert counts(learned.created_at) == (2, 0, 0)
    converse(*stumble("a"), *stumble("b"))
    assert counts(learned.created_at) == (2, 1, 1)
    assert counts(learned.created_at + timedelta(days=1)) == (2, 1, 0)


def test_routines_are_told_unless_claude_md_names_them(home, converse, lessons, told):
    for number in range(3):
        assert lessons() == []
        converse(
            ok(f"uv run pytest tests/{number}.py -q 2>&1 | tail", "3 passed"),
            ok("uv run ruff check . && cd web && pnpm build"),
            ok("cat tests"),
        )
    line = "tested with `uv run pytest`, linted with `uv run ruff check` and built with `cd web &&"
    assert line in told("SessionStart")
    (home.work / "CLAUDE.md").write_text("Run `uv run pytest -q` and `uv run ruff check .`.")
    assert line not in told("SessionStart", "later")


def test_a_routine_gives_way_to_one_that_outruns_it(converse, lessons):
    for command in ["npm test"] * 3 + ["pnpm test"] * 5:
        converse(ok(command))
    assert "`npm test`" in lessons()[0].content
    converse(ok("pnpm test"))
    assert [each.content for each in lessons()] == ["This project is tested with `pnpm test`."]


def test_only_a_command_that_is_gone_loses_its_count_as_a_routine(converse, lessons):
    converse(ok("make test"), ok("make lint"))
    converse(ok("make test"), ok("make lint"))
    converse(fails("make lint", "make: *** No rule to make target 'lint'.  Stop."))
    converse(fails("make test", "Error: the disk is not writable"))
    converse(ok("make test"), ok("make lint"))
    assert [each.content for each in lessons()] == ["This project is tested with `make test`."]


@pytest.mark.parametrize("step", ["mark_wrong", "mute"])
def test_a_dismissed_lesson_is_not_told_after_more_failures(learned, converse, memory, told, step):
    getattr(memory, step)(learned.id)
    converse(fails("pytest a.py", NO_PYTEST), ok("python -m pytest a.py"))
    converse(*stumble("user"))
    assert "fails here" not in told("SessionStart")


def test_stats_say_whether_a_lessons_failure_recurs(learned, memory, capsys):
    views.last_month(memory.last_month())
    assert "2 conversations before it was learned, and in none since" in capsys.readouterr().out
