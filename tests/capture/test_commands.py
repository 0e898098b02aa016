"""Lessons from commands, from a transcript to what the next conversation is told."""

from datetime import UTC, datetime, timedelta

import pytest

from nested_memory.store import conversations
from scripts.harness.transcripts import append, tool_use

NO_PYTEST = "/bin/bash: line 1: pytest: command not found"
RED = "FAILED tests/test_cart.py::test_total - AssertionError\n1 failed, 3 passed"
BLOCKED = "PreToolUse:Bash hook error: rm is not allowed, use git rm"
LESSON = "`pytest …` fails here (pytest: command not found). What worked: `uv run pytest …`."


def ok(command, output="done"):
    return "Bash", {"command": command}, False, output


def fails(command, output, status=1):
    return "Bash", {"command": command}, True, f"Exit code {status}\n{output}"


def edit():
    return "Edit", {"file_path": "a.py"}, False, ""


def stumble(name):
    return fails(f"pytest tests/{name}.py", NO_PYTEST), ok(f"uv run pytest tests/{name}.py")


def converse(user, *calls, within=None, subagent=()):
    """Have an exchange with these tool calls, in a new conversation or `within` an earlier one."""
    conversation = within or user.start()

    def records(made, **fields):
        for name, given, failed, output in made:
            yield from tool_use(name, given, failed=failed, output=output, **fields)

    conversation.prompt("Go on")
    conversation.write(*records(calls))
    append(
        conversation.transcript.with_suffix("") / "subagents/a.jsonl",
        *records(subagent, isSidechain=True, sessionId=conversation.id, cwd=str(user.folder)),
    )
    conversation.reply("Done.")
    user.work()
    return conversation


def lessons(user):
    return user.texts("--layer", 3)


def after_failure(conversation, command, error):
    """Return what Claude is told when a command has failed."""
    call = {"tool_name": "Bash", "tool_input": {"command": command}}
    return conversation.hook("PostToolUseFailure", **call, error=error)


@pytest.fixture
def learned(user):
    converse(user, *stumble("cart"))
    converse(user, *stumble("tax"))
    return user.id_of(LESSON, 3)


def test_a_rare_failure_leaves_the_briefing_until_it_recurs(user, learned):
    assert LESSON in user.start().told
    for _ in range(26):
        converse(user, ok("ls"))
    assert LESSON not in user.start().told
    converse(user, *stumble("user"))
    assert LESSON in user.start().told


def test_one_conversation_teaches_nothing_however_often_it_fails(user):
    only = converse(user, *stumble("cart"), *stumble("tax"))
    converse(user, *stumble("user"), within=only)
    assert lessons(user) == []


@pytest.mark.parametrize(
    "command, error",
    [
        ("go test ./...", "go: go.mod file not found in current directory or any parent directory"),
        ("mvn test", "The JAVA_HOME environment variable is not defined correctly"),
        ("dotnet test", "MSBUILD : error MSB1003: Specify a project or solution file."),
    ],
)
def test_a_wrong_environment_is_learned_in_other_toolchains(user, command, error):
    for _ in range(2):
        converse(user, fails(command, error), ok(f"./dev {command}"))
    [lesson] = lessons(user)
    assert f"What worked: `./dev {command.split()[0]}" in lesson


def test_the_third_conversation_and_its_subagents_are_warned(user, learned):
    lesson = user.show(learned)
    assert (lesson["content"], lesson["origin"]) == (LESSON, "commands")
    assert ["tests/cart.py" in each["content"] for each in lesson["sources"]] == [True, False]
    assert all("digested_at" in user.show(each["id"]) for each in (lesson, *lesson["sources"]))
    third = user.start()
    assert LESSON in third.told.partition("## Procedures")[2]
    assert LESSON in third.hook("SubagentStart", agent_id="a1")
    assert "tests/cart.py" not in third.prompt("Why did pytest on cart.py fail?")


def test_the_remedy_is_told_once_when_the_error_recurs_even_behind_a_pipe(user, learned):
    conversation, command = user.start(), "pytest -k refund"
    assert after_failure(conversation, command, f"Exit code 1\n{RED}") == ""
    assert LESSON in after_failure(conversation, command, f"Exit code 127\n{NO_PYTEST}")
    assert after_failure(conversation, command, f"Exit code 127\n{NO_PYTEST}") == ""
    piped = {"tool_name": "Bash", "tool_input": {"command": "pytest 2>&1 | tail -5"}}
    assert LESSON in user.start().hook("PostToolUse", **piped, tool_response={"stdout": NO_PYTEST})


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
def test_a_failure_of_form_tool_or_environment_is_learned(user, wrong, error, right, piped):
    failure = ok(f"{wrong} 2>&1 | tail -20", error) if piped else fails(wrong, error)
    for _ in range(2):
        converse(user, failure, ok("ls -la"), ok(right), ok("git status"))
    [lesson] = lessons(user)
    assert lesson.startswith(f"`{wrong}` fails here")
    assert lesson.endswith(f"What worked: `{right}`.")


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
        [fails("ruff check src", "sh: ruff: not found"), ok("docker compose down -v")],
        [fails("ruff src", "sh: ruff: not found"), ok("mypy src")],
        [ok("npm ci | tail", "npm warn x is being deprecated"), ok("npm ci --quiet")],
        [fails("git push", "error: failed to push some refs"), ok("git push --force")],
    ],
)
def test_findings_cancellations_and_passing_states_are_not(user, calls):
    converse(user, *calls)
    converse(user, *calls)
    assert lessons(user) == []


def test_a_red_test_shows_that_a_remedy_runs_and_a_subagent_counts(user):
    converse(user, fails("pytest a.py", NO_PYTEST), fails("uv run pytest a.py", RED))
    converse(user, subagent=[fails("pytest b.py", NO_PYTEST)])
    assert lessons(user) == [LESSON]


def test_a_remedy_may_come_after_the_user_has_answered(user):
    converse(user, fails("pytest a.py", NO_PYTEST))
    long = converse(user, fails("pytest b.py", NO_PYTEST))
    converse(user, ok("uv run pytest b.py"), within=long)
    assert lessons(user) == [LESSON]


def test_it_retires_when_the_command_works_and_can_return(user, learned):
    converse(user, ok("uv run pytest"), ok("pytest 2>&1 | wc -l", "1"), ok("pytest || true"))
    assert user.id_of(LESSON, 3) == learned
    converse(user, ok("pytest -q"))
    assert "fails here" not in user.start().told
    converse(user, *stumble("cart"))
    assert "fails here" not in str(lessons(user))
    converse(user, *stumble("tax"))
    assert LESSON in user.start().told


def test_working_in_another_folder_does_not_retire_it(user):
    user.repository()
    for _ in range(2):
        converse(
            user, fails("npm start", 'npm error Missing script: "start"'), ok("cd web; npm start")
        )
    converse(user.at("work/web"), ok("npm start"))
    assert len(lessons(user)) == 1


def test_a_forgotten_lesson_stays_away_and_leaves_no_command(user, learned):
    user.nmem("forget", learned, "--yes")
    converse(user, *stumble("a")[:1], ok("python -m pytest"))
    converse(user, *stumble("b"))
    assert "fails here" not in str(lessons(user))
    assert user.files_with("pytest tests/") == user.files_with("command not found") == []


def test_forgetting_a_conversation_takes_its_commands_along(user):
    converse(user, *stumble("cart"))
    assert user.files_with("uv run")
    user.nmem("forget", user.id_of("Go on", 1), "--yes")
    assert user.files_with("uv run") == []


def test_the_users_version_is_told_and_never_retired(user, learned):
    user.nmem("edit", learned, "--content", "Run the tests with `make check`.")
    converse(user, ok("pytest"))
    converse(user, *stumble("a"))
    assert "make check" in after_failure(user.start(), "pytest", NO_PYTEST)


def test_no_secret_and_no_other_output_is_kept(user):
    token = "ghp_" + "a1B2c3D4e5" * 4
    for _ in range(2):
        converse(
            user,
            fails(f"GH_TOKEN={token} hub sync", "customer list\nsh: hub: command not found"),
            ok(f"GH_TOKEN={token} gh repo sync", "customer list"),
        )
    assert lessons(user)
    assert user.files_with(token) == user.files_with("customer list") == []


def test_a_secret_that_the_error_repeats_is_not_kept(user):
    converse(user, fails("API_TOKEN=x9Kq27LmPz41 ./push", "Error: x9Kq27LmPz41 is not accepted"))
    assert user.files_with("Error: … is not accepted")
    assert user.files_with("x9Kq27LmPz41") == []


@pytest.mark.parametrize(
    "command", ["", "'", "cd", "cd\0x && make", "A=1", "((|", "<<X\n" * 500, "\ud83d -x", "cat <<"]
)
def test_an_odd_command_does_not_stop_the_capture(user, command):
    converse(user, fails(command, "error: unknown option -x"), ok(command), fails(command, ""))
    assert len(user.notes()) == 1


def test_recurrences_are_counted_by_conversation(user, learned):
    def counts():
        [lesson] = user.json("stats")["last_month"]["lessons"]
        return lesson["failed_before"], lesson["failed_since"], lesson["failed_last_month"]

    assert counts() == (2, 0, 0)
    assert "2 conversations before it was learned, and in none since" in user.nmem("stats")
    converse(user, *stumble("a"), *stumble("b"))
    assert counts() == (2, 1, 1)


def test_a_recurrence_before_the_period_is_not_recent(ctx, user, learned):
    converse(user, *stumble("a"))
    [found] = conversations.recurrences(ctx.db, None, datetime.now(UTC) + timedelta(days=1))
    assert (found.before, found.since, found.recently) == (2, 1, 0)


@pytest.mark.parametrize("step", ["wrong", "mute"])
def test_a_dismissed_lesson_is_not_told_after_more_failures(user, learned, step):
    user.nmem(step, learned)
    converse(user, fails("pytest a.py", NO_PYTEST), ok("python -m pytest a.py"))
    converse(user, *stumble("user"))
    assert "fails here" not in user.start().told


@pytest.mark.parametrize(
    "error", ["python: 未找到命令", "bash: 行 1: python: コマンドが見つかりません"]
)
def test_a_missing_program_is_known_in_any_language(user, error):
    for name in ("a", "b"):
        converse(user, fails(f"python {name}.py", error, 127), ok(f"python3 {name}.py"))
    assert "What worked: `python3 …`" in lessons(user)[0]


@pytest.mark.parametrize(
    "failures, told",
    [
        (
            [
                fails("docker ps", "Cannot connect to the Docker daemon at unix:///a/docker.sock."),
                fails("make up", "Cannot connect to the Docker daemon at unix:///b/docker.sock."),
            ],
            "Docker daemon",
        ),
        ([("Bash", {"command": f"rm {name}"}, True, BLOCKED) for name in "ab"], "use git rm"),
    ],
)
def test_one_fault_of_the_environment_is_one_lesson(user, failures, told):
    for each in failures:
        converse(user, each)
    [lesson] = lessons(user)
    assert told in lesson and "What worked" not in lesson


def test_a_shell_that_is_left_in_a_subfolder_is_one_lesson(user):
    user.repository()
    for failure in (
        fails("git add cli/a.py", "fatal: pathspec 'cli/a.py' did not match any files"),
        fails("node cli/b.js", "Error: Cannot find module '/srv/cli/cli/b.js'"),
    ):
        converse(user.at("work/cli"), failure)
    assert "often left in `cli/`" in user.start().told


def test_to_override_a_safeguard_is_no_remedy(user):
    ignored = "The following paths are ignored by one of your .gitignore files:\ndocs/plans"
    for name in ("a", "b"):
        path = f"docs/plans/{name}.md"
        converse(
            user, fails(f"git add {path}", ignored), ok(f"git add -f {path}"), ok("git add a.py")
        )
    [lesson] = lessons(user)
    assert "docs/plans" in lesson and "-f" not in lesson
