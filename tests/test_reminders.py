"""What is told at the moment that it matters: before a command, with a file, and after an error."""

import json
import sqlite3
import sys
from contextlib import closing
from unittest.mock import ANY

import pytest

from nested_memory.capture.sources import zstd
from scripts.harness import transcripts
from scripts.harness.model_server import Answer

RULE = "Run the linter before every commit"
HOOK = [sys.executable, "-m", "nested_memory.hooks"]
LIMIT = "The limit is set by the payment provider"


@pytest.fixture
def repo(user):
    repository = user.repository("https://github.com/acme/shop.git")
    repository.commit("Limits", {"limits.py": "LIMIT = 7"})
    return repository


@pytest.fixture
def rule(user, repo):
    return user.add(RULE, "--before", "git commit", "--unless-ran", "npm run lint", layer=1)


def test_a_call_is_held_once_and_its_retry_passes(user, rule):
    talk = user.start()

    assert RULE in talk.attempt("git commit -m x") and talk.output["permissionDecision"] == "deny"
    talk.edit("a.js")
    assert talk.attempt("git commit -m x") == talk.attempt("git commit --amend") == ""
    assert talk.output == {}
    assert RULE in talk.attempt("git commit -m x", agent_id="a1")


def test_the_step_counts_until_the_next_edit(user, rule):
    talk = user.start()
    talk.run("npm run lint -- --fix", failed=True)
    talk.edit("README.md")
    talk.run("echo x > /tmp/scratch.js")
    assert talk.attempt("git commit") == ""

    talk.run("sed -i s/a/b/ a.js")
    assert talk.attempt("npm run lint && git commit") == ""
    assert "`npm run lint`" in talk.attempt("git commit")
    talk.run("npm run lint")
    assert talk.attempt("git commit") == ""
    assert "held 1 call, and its step then ran 1 time" in user.nmem("show", rule)
    assert "held 1 call" in user.nmem("why")

    talk.edit("a.js")
    assert RULE in talk.attempt("git commit")


def test_a_fix_after_the_step_calls_for_it_again(user, rule):
    talk = user.start()
    assert talk.attempt("git commit")
    talk.run("npm run lint 2>&1 | tee lint.log")
    talk.edit("a.js")

    assert RULE in talk.attempt("git commit")
    assert "its step then ran 1 time" in user.nmem("show", rule)


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("uv run --extra dev pytest -q", True),
        ("python -u -m pytest; echo x > .git/MESSAGE", True),
        ("pytest --version", False),
        ("uv run echo pytest", False),
        ("cd /tmp && pytest", False),
        ("pytest; git rm limits.py", False),
    ],
)
def test_only_a_real_run_of_the_step_counts(user, repo, command, counts):
    user.add("Test first", "--before", "git commit", "--unless-ran", "pytest")
    talk = user.start()
    talk.run(command)

    assert (talk.attempt("git commit") == "") == counts


def test_prose_spares_only_a_commit_its_checks(user, rule):
    user.add("Build the docs", "--before", "git push", "--unless-ran", "mkdocs build")
    talk = user.start()
    talk.edit("index.md")

    assert talk.attempt("git commit") == ""
    assert "Build the docs" in talk.attempt("git push")


@pytest.mark.parametrize(
    ("quoted", "printed", "is_same"),
    [
        ("assert 7 == 8", "FAILED t.py::test_tax - assert 7 == 8", True),
        ("ECONNREFUSED 127.0.0.1:5432", "Error: connect ECONNREFUSED 127.0.0.1:5432", True),
        ("KeyError: 'tenant'", "KeyError: 'tenant'", True),
        ("AssertionError: 2 != 3", "test_cart - AssertionError: 2 != 3", False),
        ("Permission denied", "bash: ./x.sh: Permission denied", False),
        (
            "TypeError: Cannot read properties of undefined (reading 'rows')",
            "TypeError: Cannot read properties of undefined (reading 'theme')",
            False,
        ),
    ],
)
def test_an_error_is_known_by_its_particulars(user, repo, quoted, printed, is_same):
    user.add(f"`{quoted}` means that the sandbox is down")

    assert ("sandbox" in user.start().run("./x.sh", printed, failed=True)) == is_same


@pytest.mark.parametrize(
    "command",
    [
        "git add -A && git commit -m \"$(cat <<'EOF'\nIt's done\nEOF\n)\"",
        "cat > notes.md <<EOF\n" + "text\n" * 20_000 + "EOF\ngit commit -a",
        "git -C . -c user.name=x commit",
        "cd src; HUSKY=0 /usr/bin/git commit",
        "(cd /tmp && ls) && git commit",
        "timeout 60 sudo git commit",
        'cd "$CLAUDE_PROJECT_DIR" && git commit',
        "pushd /tmp; popd; git commit",
        "bash -c 'git add . && git commit'",
        "npm run lint; echo x > a.js; git commit",
        "echo 'npm run lint'; git commit",
    ],
    ids=lambda each: each[:30],
)
def test_a_command_is_found_however_it_is_run(user, rule, command):
    assert RULE in user.start().attempt(command)


@pytest.mark.parametrize(
    "command",
    [
        "echo 'then git commit'",
        "cat > notes.md <<'EOF'\n" + "git commit\n" * 20_000 + "EOF",
        'gh pr create --body "$(cat <<EOF\ngit commit -m x\nEOF\n)"',
        "git log --grep commit",
        "git commit-graph write",
        "git commit --help",
        "git --no-pager grep commit",
        "ls # git commit",
        'echo "unclosed; git commit',
        "cd /tmp && git commit",
        "cd $SCRATCH && git commit",
    ],
    ids=lambda each: each[:30],
)
def test_text_and_other_repositories_hold_nothing(user, rule, command):
    assert user.start().attempt(command) == ""


def test_options_and_paths_narrow_a_reminder(user, repo):
    user.add("Plans stay out of git", "--before", "git add docs/plans")
    user.add("Never amend", "--before", "git commit --amend")
    user.add("Page through it", "--before", "gh api", "--unless-ran", "gh api --paginate")
    talk = user.start()

    for innocent in ("git add docs/a.md", "git commit -m amend", "gh api --paginate x"):
        assert talk.attempt(innocent) == ""
    for held in ("git add -f a ./docs/plans/b.md", "git commit -a --amend", "gh api x"):
        assert talk.attempt(held)


def test_only_the_users_rule_in_this_project_holds_a_call(user, rule):
    assert user.at("other").start().attempt("git commit") == ""
    user.nmem("mute", rule)
    user.tool("add", content="Sign every commit", before=["git commit"], quote="sign your commits")
    talk = user.start()
    assert talk.attempt("git commit") == ""

    talk.say("please sign your commits")
    user.work()
    assert "sign your commits" in talk.attempt("git commit")


def test_a_model_sets_the_reminder_with_the_rule(user, repo, model):
    user.home.use_model(model)
    learned = {"text": "Update the changelog first.", "sources": ["i1"], "kind": "rule"}
    terms = {"quote": "what about the changelog?", "before": ["npm publish"]}
    model.default = Answer({"memories": [learned | terms]})
    user.say("what about the changelog?")

    assert "changelog" in user.start().attempt("cd cli && npm publish")


def test_review_proposes_the_command_that_came_before_the_rule(user, repo):
    user.say("Which Python is this?")
    user.say("Is ruff installed?")
    talk = user.start()
    talk.prompt("Fix the logo")
    talk.run("git commit -am Logo")
    talk.reply("Committed.")
    talk.say("From now on, run the linter before you commit")
    talk.end()
    assert user.start().attempt("git commit") == ""

    [item] = [each for each in user.review() if each["kind"] == "reminder"]
    user.nmem("review", "--accept", item["id"])

    assert "run the linter" in user.start().attempt("git commit")


def test_a_fault_of_ours_lets_the_call_run(user, rule):
    talk = user.start()
    with closing(sqlite3.connect(f"{user.db}-hooks", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert talk.attempt("git commit") == ""
    user.db.write_bytes(b"damaged" * 1_000)
    assert talk.attempt("git commit") == ""


def test_gemini_is_answered_in_its_own_form(user, rule):
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "git commit"}}
    payload = {"hook_event_name": "BeforeTool", "session_id": "g", "timestamp": "now", **call}

    output = json.loads(
        user.home.run(stdin=json.dumps(payload | {"cwd": str(user.folder)}), program=HOOK).stdout
    )

    assert output["decision"] == "deny" and RULE in output["reason"]


# Files


@pytest.mark.parametrize(
    "command",
    [
        "cat limits.py",
        "sed -n '1,5p' ./limits.py",
        "cd src && head -3 ../limits.py",
        "sed -i s/7/8/ limits.py",
    ],
)
def test_a_file_that_the_shell_touches_brings_its_memories(user, repo, command):
    talk = user.start()
    user.add(LIMIT, "--file", "limits.py")

    assert talk.run("echo limits.py") == ""
    assert LIMIT in talk.run(command)


@pytest.mark.parametrize(
    "command, result",
    [
        ("sed -i.bak -e s/7/8/ limits.py", None),
        ("cat >> limits.py <<EOF\nx = 'other.py'\nEOF", None),
        ("python3 - <<EOF\np = 'limits.py'\nopen(p, 'w').write(text)\nEOF", None),
        ("git apply <<EOF\n--- a/limits.py\n+++ b/limits.py\nEOF", None),
        ("./generate 2>/dev/null", {"bashEditDiff": {"changedFiles": ["limits.py"]}}),
    ],
)
def test_a_file_that_the_shell_writes_counts_as_changed(user, repo, command, result):
    talk = user.start()
    talk.prompt("Raise the limit")
    talk.write(*transcripts.tool_use("Bash", {"command": command}, result))
    talk.reply("Raised.")
    talk.end()

    assert user.json("journal")["entries"][0]["files"] == ["limits.py"]


def test_a_file_is_known_in_a_worktree_and_from_the_folder_above(user):
    api = user.at("work/api")
    repository = api.repository()
    repository.commit("Limits", {"limits.py": "LIMIT = 7"})
    repository.git("worktree", "add", api.folder / ".claude/worktrees/x")
    inside, above, beside = api.start(), user.start(), user.at("beside").start()
    api.add(LIMIT, "--file", "limits.py")

    assert LIMIT in inside.run("cat .claude/worktrees/x/limits.py")
    assert LIMIT in above.run("cat api/limits.py")
    assert beside.run("cat ../work/api/limits.py") == ""


def test_a_subfolder_of_a_plain_folder_sees_its_memories(user):
    user.add(LIMIT)
    assert LIMIT in user.at("work/drafts").start().told


def test_a_fact_is_not_about_the_file_that_was_open(user, repo, model):
    user.home.use_model(model)
    model.default = Answer(
        {"memories": [{"text": "Invoices go out on Fridays.", "sources": ["i1"]}]}
    )
    for number in range(3):
        talk = user.start()
        talk.prompt(f"Set it to {number}. By the way, invoices go out on Fridays.")
        talk.edit("limits.py")
        talk.reply("Done.")
        talk.end()
    user.configure(briefing_chars=0)

    assert user.facts() and user.start().run("cat limits.py") == ""


# Errors


RED = "E AssertionError: 2 != 3\nFAILED a.py::test_cutoff - AssertionError: 2 != 3\n1 failed"
CUTOFF = "test_cutoff fails with 'AssertionError: 2 != 3' unless TZ=UTC is set"


@pytest.mark.parametrize("as_fact", [True, False])
def test_a_red_test_brings_what_quotes_its_error(user, as_fact):
    user.configure(briefing_chars=0)
    user.add(CUTOFF) if as_fact else user.say("Why is the build red?", CUTOFF)
    talk = user.start()

    assert talk.run("pytest", RED.replace("2 != 3", "5 != 3"), failed=True) == ""
    assert talk.run("cat ci.log | tail", RED) == ""
    assert "TZ=UTC" in talk.run("pytest", RED, failed=True)
    assert talk.run("pytest", RED, failed=True) == ""
    assert "TZ=UTC" in user.start().run("pytest 2>&1 | tail", RED)


def test_an_error_that_a_script_only_pasted_has_not_failed_before(user):
    talk = user.start()
    talk.write(transcripts.prompt(f"Score this log from 0 to 100: {RED}", entrypoint="sdk-cli"))
    talk.reply('{"score": 84, "assessment": "The session was efficient and well scoped."}')
    talk.end()

    assert user.start().run("pytest", RED, failed=True) == ""


# What is read, and what is left out


def test_the_repositorys_name_is_told(user, repo):
    user.say("Which Python is this?")
    assert "acme/shop on github.com" in user.start().told


def test_agents_md_is_not_repeated_where_there_is_no_claude_md(user):
    user.add(RULE)
    (user.folder / "AGENTS.md").write_text(f"- {RULE}.")
    assert RULE not in user.start().told
    (user.folder / "CLAUDE.md").write_text("Be brief.")
    assert RULE in user.start().told


def test_a_pull_requests_checklist_is_no_reason(user, repo):
    checklist = (
        "## Checklist\n- [x] I added tests so that it keeps working\n- [ ] The docs are updated"
    )
    repo.commit(f"Rename a variable (#7)\n\n{checklist}", {"limits.py": "MOST = 7"})
    user.nmem("import", "--git")
    assert user.notes() == []


def test_screenshots_are_dropped_and_their_prompt_is_kept(user):
    image = {"type": "image", "source": {"type": "base64", "data": "iVBORw0K/+" * 240_000}}
    talk = user.start()
    talk.write(
        transcripts.prompt([image, image, {"type": "text", "text": "Why is it red?"}, image])
    )
    talk.reply("The stylesheet is missing.")
    talk.end()
    assert user.notes() == ["User: Why is it red?\nAssistant: The stylesheet is missing."]


@pytest.mark.parametrize("partial", ["--filter=tree:0", "--filter=blob:none"])
def test_a_partial_clone_is_checked_as_far_as_it_goes(user, partial):
    origin = user.at("origin").repository()
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.commit(
        "Add it, because the bank asks", {"limits.py": "def cap_limit(): ...", "far/a.py": "x = 1"}
    )
    origin.commit("More", {"limits.py": "def cap_limit(): pass", "far/a.py": "def far_away(): ..."})
    origin.git(
        "clone", partial, "--sparse", f"file://{user.home.path}/origin", user.home.path / "clone"
    )
    here = user.at("clone")
    facts = [here.add(each) for each in ("`cap_limit` is slow", "`far_away` in far/a.py is fast")]
    here.work()

    assert [each["status"] for each in here.json("jobs")["jobs"]].count("failed") == 0
    assert [here.show(each).get("files") for each in facts] == [["limits.py"], ["far/a.py"]]
    assert not any("outdated" in here.show(each) for each in facts)
    assert "partial clone" in here.nmem("doctor", exits=ANY)


def rollout(folder, *calls):
    def record(kind, **payload):
        return {"timestamp": "2026-06-01T10:00:00Z", "type": kind, "payload": payload}

    records = [record("session_meta", id="c1", cwd=str(folder), source="cli")]
    records.append(record("event_msg", type="user_message", message="Raise the limit"))
    for number, (name, given, output) in enumerate(calls):
        kind = "custom_tool_call" if name == "apply_patch" else "function_call"
        arguments = {"input": given} if name == "apply_patch" else {"arguments": json.dumps(given)}
        records.append(
            record("response_item", type=kind, name=name, call_id=str(number), **arguments)
        )
        records.append(
            record("response_item", type=f"{kind}_output", call_id=str(number), output=output)
        )
    return transcripts.lines(*records, record("event_msg", type="agent_message", message="Raised."))


COMMITTED = "[main 1a2b3c4] Raise it"
OLDEST = json.dumps({"output": COMMITTED, "metadata": {"exit_code": 0}})


@pytest.mark.parametrize(
    "commit",
    [
        [("shell", {"command": ["bash", "-lc", "git commit -a"]}, OLDEST)],
        [
            (
                "shell_command",
                {"command": "git commit -a"},
                f"Exit code: 0\nWall time: 1 seconds\nOutput:\n{COMMITTED}",
            )
        ],
        [
            (
                "exec_command",
                {"cmd": "git commit -a"},
                "Wall time: 9 seconds\nProcess running with session ID 7\nOutput:\n",
            ),
            (
                "write_stdin",
                {"session_id": 7},
                f"Chunk ID: a1\nWall time: 1 seconds\nProcess exited with code 0\n"
                f"Original token count: 5\nOutput:\n{COMMITTED}",
            ),
        ],
    ],
)
@pytest.mark.parametrize("name", ["rollout-1.jsonl", "rollout-1.jsonl.zst"])
def test_codex_rollouts_of_earlier_versions_are_read(user, commit, name):
    question = {"questions": [{"id": "to", "question": "To what?"}]}
    data = rollout(
        user.folder,
        ("request_user_input", question, json.dumps({"answers": {"to": {"answers": ["Nine"]}}})),
        ("apply_patch", "*** Update File: limits.py\n", "Exit code: 0\nOutput:\nSuccess."),
        ("apply_patch", "*** Update File: other.py\n", "apply_patch verification failed"),
        *commit,
    )
    path = user.home.path / ".codex/sessions/2026/06/01" / name
    path.parent.mkdir(parents=True)
    path.write_bytes(zstd.compress(data) if name.endswith("zst") else data)
    user.nmem("capture", "--all", "--yes")
    user.work()

    [entry] = user.json("journal")["entries"]
    assert (entry["files"], entry["commits"]) == (["limits.py"], ["1a2b3c4 Raise it"])
    assert 'Asked "To what?": Nine' in user.notes()[0]


def test_an_older_gemini_session_is_named_for_what_it_is(user):
    path = user.folder / "session-1.json"
    path.write_text(json.dumps({"sessionId": "s", "projectHash": "a", "messages": []}, indent=2))
    assert "older Gemini CLI" in user.nmem("capture", path, exits=2)
