"""The set-ups that people really have: proxies, small models, git settings, sandboxes, limits."""

import json
import resource
import signal
import sqlite3
import subprocess
import sys
import tomllib
from unittest.mock import ANY

import pytest
from markdown_it import MarkdownIt

from nested_memory.providers.base import Reply
from nested_memory.providers.openai_api import OpenAiApi
from scripts.harness import repository, wait_for
from scripts.harness.home import NMEM
from scripts.harness.model_server import Failure, document, faithful
from scripts.harness.repository import Repository
from tests.install.support import OBEYING, read_only, script, write
from tests.support import hosts

FACT = "The warehouse API allows 500 requests a minute"
HOOK = [sys.executable, "-m", "nested_memory.hooks"]
OPENING = {"protocolVersion": "2025-06-18", "capabilities": {}}


def ask_server(home, *calls):
    """Return the text of each tool call's result, from a real `nmem serve`."""
    server = home.start("serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(method, params):
        message = {"method": method, "params": params, "jsonrpc": "2.0", "id": 7}
        print(json.dumps(message), file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())["result"]

    with server:
        ask("initialize", OPENING | {"clientInfo": {"name": "test", "version": "1"}})
        return [ask("tools/call", each)["content"][0]["text"] for each in calls]


# Hosts


def test_a_bad_setting_is_named_by_the_server_and_once_by_the_hooks(home, user):
    user.configure(daily_token=1000)
    assert "'daily_token' is no setting" in ask_server(home, {"name": "memory_stats"})[0]

    talk = user.start()
    assert "daily_token" in talk.notice
    talk.say("Hello")
    assert talk.notice == ""


def test_hooks_go_where_codex_has_the_users(home, user):
    theirs = b'[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "say done"\n'
    config = write(home.path / ".codex/config.toml", theirs)

    user.nmem("setup", "--yes")
    assert len(tomllib.loads(config.read_text())["hooks"]["Stop"]) == 2
    assert not config.with_name("hooks.json").exists()
    user.nmem("uninstall", "--yes")
    assert tomllib.loads(config.read_text()) == tomllib.loads(theirs.decode())


def test_a_claude_code_that_cannot_read_our_hooks_is_refused(home, user):
    script(home.bin / "claude", "echo '2.1.120 (Claude Code)'")

    assert "claude update" in user.nmem("setup", "--yes", exits=1)
    assert not (home.path / ".claude/settings.json").exists()


def test_a_projects_pythonpath_does_not_shadow_our_packages(home):
    for name in ("mcp", "pydantic", "typer"):
        write(home.work / name / "__init__.py", b"raise SystemExit('theirs')")
    home.env["PYTHONPATH"] = "."

    assert "layers" in ask_server(home, {"name": "memory_stats"})[0]


# Models


@pytest.mark.parametrize("proxy", ["http_proxy", "ALL_PROXY"])
def test_a_model_on_loopback_is_asked_directly(home, user, model, proxy):
    saved = home.config.with_name("credentials.json")
    scheme = "socks5" if proxy == "ALL_PROXY" else "http"
    write(saved, json.loads(saved.read_text()) | {proxy: model.url.replace("http", scheme)})
    user.add(FACT, layer=1)

    assert user.compress()["compressed"] == 1
    assert model.paths == ["/v1/messages"]


def test_a_server_that_refuses_the_schema_is_asked_without(user, model):
    model.script = [Failure(400, message="output_config.format: Extra inputs are not permitted")]
    user.add(FACT, layer=1)

    assert user.compress()["compressed"] == 1
    assert model.requests[-1]["output_config"] == {"effort": "low"}


def add_notes(user):
    notes = [f"Queue q{n} is drained by the worker w{n}, as the runbook says" for n in range(50)]
    for each in notes:
        user.add(each, layer=1)
    return notes


def test_requests_fit_a_server_that_refuses_long_ones(user, model):
    def answer(request):
        is_long = len(request["system"] + request["messages"][0]["content"]) > 11_000
        return (
            Failure(400, message="exceeds the context size (4096)")
            if is_long
            else faithful(request)
        )

    model.default = answer
    notes = add_notes(user)

    assert user.compress()["compressed"] == 50
    assert sorted(user.facts()) == sorted(notes)
    assert all(each["max_tokens"] < 4_096 for each in model.requests[1:])
    assert all("problem" not in document(each)["inputs"][0] for each in model.requests)


@pytest.mark.parametrize("size", [4_096, 2_048])
def test_nothing_is_marked_as_read_that_a_server_cut_off(user, monkeypatch, size):
    def complete(_, request):
        tokens, inputs = len(request.system + request.message) // 3, request.document["inputs"]
        facts = [{"text": each["text"], "sources": [each["id"]]} for each in inputs]
        reply = {"memories": facts} if tokens < size else {"skipped": [e["id"] for e in inputs]}
        return Reply(reply, None, min(tokens, size), 100)

    monkeypatch.setattr(OpenAiApi, "check", lambda _: None)
    monkeypatch.setattr(OpenAiApi, "complete", complete)
    user.configure(provider="openai")
    notes = [f"Queue q{n} is drained by w{n}. " + "It is in the runbook. " * 8 for n in range(50)]
    for each in notes:
        user.add(each, layer=1)

    status = user.compress()

    assert len(user.facts()) == (50 if size > 4_000 else 0)
    assert size > 4_000 or "2,048 tokens is too small" in json.dumps(status)


# Git


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_sync_ignores_the_users_git_settings(home, user, algorithm):
    user.install_git()
    remote = home.path / "remote.git"
    Repository(home.path / "scratch").git("init", "--bare", f"--object-format={algorithm}", remote)
    write(home.path / ".gitconfig", b"[push]\ngpgSign = true\npushOption = ci.skip\n")
    one, other = (user.machine(e).with_env(GIT_DEFAULT_HASH="sha256") for e in ("one", "other"))
    one.add(FACT)

    assert one.sync(remote)["status"] == other.sync(remote)["status"] == "done"
    assert other.facts() == [FACT]


def test_a_remote_in_an_included_file_names_the_project(user):
    user.repository().git("config", "include.path", "remotes")
    write(user.folder / ".git/remotes", b'[remote "origin"]\nurl = git@github.com:acme/shop.git\n')

    assert user.show(user.add(FACT))["project"] == "github.com/acme/shop"


@pytest.mark.hosts
def test_branches_and_sync_work_with_reftables(home, user, monkeypatch):
    hosts.provide(home, "git")
    monkeypatch.setattr(repository, "GIT", hosts.program("git"))
    scratch, remote = Repository(home.path / "scratch"), home.path / "remote.git"
    scratch.git("init", "--ref-format=reftable", "--initial-branch=main", home.work)
    scratch.git("init", "--ref-format=reftable", "--bare", remote)
    user.repository("git@github.com:acme/shop.git").git("checkout", "-b", "limits")
    one = user.with_env(GIT_DEFAULT_REF_FORMAT="reftable")

    added = one.add(FACT)
    user.repository().git("checkout", "main")

    assert (user.show(added)["project"], user.show(added)["branch"]) == (
        "github.com/acme/shop",
        "limits",
    )
    assert one.sync(remote)["status"] == user.machine("other").sync(remote)["status"] == "done"
    assert user.machine("other").facts() == [FACT]


# Machines


def test_a_read_only_home_can_be_read(home, user):
    user.add(FACT)
    nmem = [*OBEYING, *NMEM]
    start = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(home.work)}

    with read_only(home):
        for words in (["search", "warehouse"], ["list"], ["briefing"], ["export"]):
            assert "warehouse" in home.run(*words, program=nmem).stdout
        home.run("backup", home.work / "copy.db", program=nmem)
        assert "read-only" in home.run("doctor", program=nmem).stdout
        assert "write" in home.run("add", "x y", program=nmem, check=False).stderr
        told = home.run(program=[*OBEYING, *HOOK], stdin=json.dumps(start)).stdout
        assert FACT in told and "read-only" in told


def test_a_full_disk_leaves_no_litter_after_a_backup_or_a_restore(home, user):
    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    user.add(FACT)
    user.nmem("backup", home.work / "good.db")
    user.add("Deploys go out on Tuesdays")
    before = set(home.path.rglob("*"))

    for words in (["backup", "new.db"], ["restore", "good.db", "--yes"]):
        child = home.start(*words, preexec_fn=nearly_full, stderr=subprocess.PIPE, text=True)
        assert "space" in child.communicate()[1] and child.returncode == 1

    assert not any(each.stat().st_size for each in set(home.path.rglob("*")) - before)
    assert len(user.facts()) == 2


def test_a_synced_folder_is_called_unsafe(user):
    there = user.machine("Dropbox")

    assert "unsafe" in there.nmem("setup", "--yes")
    assert "in Dropbox" in there.nmem("doctor", exits=ANY)


def test_an_old_sqlite_is_refused_and_a_faulty_one_named(user, monkeypatch):
    for version, said in {(3, 34, 1): "3.35 is needed", (3, 50, 6): "rare fault"}.items():
        monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
        assert said in user.nmem("doctor", exits=ANY)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 50, 7))
    assert "rare fault" not in user.nmem("doctor", exits=ANY)


def test_doctor_names_the_hooks_file_when_that_is_busy(home, user):
    user.say("Hello")
    other = sqlite3.connect(f"{home.db}-hooks", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")

    assert f"{home.db}-hooks" in user.nmem("doctor", exits=1)
    other.close()


def test_a_service_waits_for_valid_settings_and_restarts_on_sighup(home):
    def starts():
        return home.log.read_text().count("worker.started") if home.log.exists() else 0

    home.config.write_text("daily_token = 1")
    worker = home.start("worker", "--service", stderr=subprocess.PIPE, text=True)
    assert "daily_token" in worker.stderr.readline()
    home.config.write_text("")
    job = home.json("enqueue", "compress")["job_id"]
    wait_for(lambda: home.json("status", job)["status"] == "done")

    worker.send_signal(signal.SIGHUP)

    wait_for(lambda: starts() == 2)
    assert worker.poll() is None


# Limits


def test_a_huge_message_is_refused_and_the_server_goes_on(home):
    huge = {"name": "memory_add", "arguments": {"content": "a" * 40_000_000}}

    refusal, stats = ask_server(home, huge, {"name": "memory_stats"})

    assert "over the limit" in refusal and "layers" in stats


def test_a_huge_payload_lets_the_host_go_on(home, user):
    assert home.run(program=HOOK, stdin=" " * 65_000_000).stdout == ""
    assert "over the limit" in user.nmem("doctor", exits=ANY)


def test_files_past_their_limits_are_refused(home, user):
    array = write(home.work / "a.json", b"[" + b"{}," * 3_000_000 + b"{}]")
    assert "over the limit" in user.nmem("import", array, exits=1)

    home.config.write_text("a." * 30_000 + "a = 1")
    assert "over the limit" in user.nmem("list", exits=1)


def test_markup_stays_text_in_a_markdown_export(home, user):
    text = r"Use `Vec<String>`, never <script>x</script> or \<b\> &amp; ![a](b.png)"
    user.add(text)
    exported = user.nmem("export", "--format", "markdown")
    tokens = [e for block in MarkdownIt().parse(exported) for e in block.children or ()]
    assert text in [each.content for each in tokens if each.type == "text"]

    other = user.machine("other")
    other.nmem("import", write(home.work / "all.md", exported.encode()))
    assert other.facts() == [text]
