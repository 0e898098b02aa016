"""Codex and Gemini CLI send `nmem-hook` their own payloads, and keep their own transcripts."""

import html
import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from nested_memory import tasks
from nested_memory.hooks import events
from nested_memory.store import conversations
from nested_memory.store import memories as memory_store
from scripts.harness.worker import drain

DECISION = "From now on, always deploy on Tuesdays."
FACT = "Stripe webhooks are verified with the signing secret."
BRIEFING = html.escape("<nested-memory>\nOrders live in Oracle\n</nested-memory>")
MISSING = "bash: line 1: pytest: command not found"


class Agent:
    """Writes a transcript in its host's form, and fires its hooks."""

    def __init__(self, home):
        self.folder, self.path, self.count = str(home.work), home.path / self.TRANSCRIPT, 0
        self.path.parent.mkdir(parents=True)

    def append(self, *records):
        with self.path.open("a") as file:
            for record in records:
                self.count += 1
                at = f"2026-03-02T12:00:{self.count:02}Z"
                file.write(json.dumps({"timestamp": at, **record}) + "\n")

    def fire(self, name, **fields):
        common = {"session_id": "s1", "transcript_path": str(self.path), "cwd": self.folder}
        payload = {**common, **self.FIELDS, "hook_event_name": name, **fields}
        return events.answer(payload).get("hookSpecificOutput", {}).get("additionalContext", "")


class Codex(Agent):
    TRANSCRIPT = ".codex/sessions/2026/03/02/rollout-s1.jsonl"
    INSTRUCTIONS, PROMPT, STOP = "AGENTS.md", "UserPromptSubmit", "Stop"
    FIELDS = {"model": "m", "permission_mode": "default"}  # noqa: RUF012

    def begin(self, source="cli"):
        session = {"id": "s1", "cwd": self.folder, "source": source, "git": {"branch": "orders"}}
        self.append({"type": "session_meta", "payload": session})

    def event(self, kind, **fields):
        self.append({"type": "event_msg", "payload": {"type": kind, **fields}})

    def item(self, kind, **fields):
        self.event("item_completed", item={"type": kind, "id": f"i{self.count}", **fields})

    def prompt(self, text, scripted=False):
        if not self.count:
            self.begin("exec" if scripted else "cli")
        injected = {"type": "message", "role": "user", "content": [{"text": "Oracle"}]}
        self.append({"type": "response_item", "payload": injected})
        self.item("UserMessage", content=[{"type": "text", "text": text}])

    def reply(self, text):
        self.item("AgentMessage", content=[{"type": "Text", "text": text}])

    def run(self, command, output="", status=0):
        self.reply("Let me look.")
        ended = {"exit_code": status, "status": "failed" if status else "completed"}
        words = ["/bin/bash", "-lc", command]
        self.item("CommandExecution", command=words, aggregated_output=output, **ended)
        given = {"command": command}
        return self.fire("PostToolUse", tool_name="Bash", tool_input=given, tool_response=output)

    def read(self, name):
        return self.run(f"sed -n '1,80p' {name}")

    def edit(self, name):
        self.item("FileChange", changes={f"{self.folder}/{name}": {}}, status="completed")
        patch = {"command": f"*** Begin Patch\n*** Update File: {name}\n*** End Patch"}
        return self.fire("PostToolUse", tool_name="apply_patch", tool_input=patch)

    def plan(self, **steps):
        plan = json.dumps({"plan": [{"step": k, "status": v} for k, v in steps.items()]})
        call = {"type": "function_call", "name": "update_plan", "arguments": plan}
        self.append({"type": "response_item", "payload": call})

    def forget(self):
        self.item("McpToolCall", tool="memory_forget", status="completed")


class Gemini(Agent):
    TRANSCRIPT = ".gemini/tmp/work/chats/session-s1.jsonl"
    INSTRUCTIONS, PROMPT, STOP = "GEMINI.md", "BeforeAgent", "AfterAgent"
    FIELDS = {"timestamp": "2026-03-02T12:00:00Z"}  # noqa: RUF012

    def message(self, kind, content, **fields):
        record = {"id": f"i{self.count}", "type": kind, "content": content, **fields}
        self.append(record, {"$set": {}})
        return record

    def prompt(self, text, scripted=False):
        context = f"<hook_context>{BRIEFING}</hook_context>"
        if not self.count:
            self.append({"sessionId": "s1", "projectHash": "0", "kind": "main"})
            (self.path.parent.parent / ".project_root").write_text(self.folder)
            self.message("user", [{"text": "<session_context>\nOracle\n</session_context>"}])
            self.message("user", [{"text": context}])
        parts = [f"{context}\n\n{text}" if scripted else text, context]
        parts += ["\n--- Content from referenced files ---", "Oracle"]
        self.message("user", [{"text": each} for each in parts])

    def reply(self, text):
        return self.message("gemini", text, model="m")

    def call(self, name, output="", **given):
        result = [{"functionResponse": {"response": {"output": output}}}]
        call = {"id": f"c{self.count}", "name": name, "args": given, "status": "scheduled"}
        said = self.reply("Let me look.")
        ended = call | {"status": "success", "result": result}
        self.append(said | {"toolCalls": [call]}, said | {"toolCalls": [ended]})
        self.message("user", result)
        response = {"llmContent": output}
        return self.fire("AfterTool", tool_name=name, tool_input=given, tool_response=response)

    def run(self, command, output="", status=0):
        ending = f"\nExit Code: {status}" * bool(status) + "\nProcess Group PGID: 7"
        wrapped = f"<untrusted_context>\nOutput: {output}{ending}\n</untrusted_context>"
        return self.call("run_shell_command", wrapped, command=command)

    def read(self, name):
        return self.call("read_file", file_path=name)

    def edit(self, name):
        return self.call("replace", file_path=name)

    def plan(self, **steps):
        self.call("write_todos", todos=[{"description": k, "status": v} for k, v in steps.items()])

    def forget(self):
        self.call("mcp_nested-memory_memory_forget")


@pytest.fixture(params=[Codex, Gemini])
def agent(request, home):
    return request.param(home)


@pytest.fixture
def stored(ctx):
    def work(layer=1):
        runner = tasks.Runner(replace(ctx, now=lambda: datetime.now(UTC)))
        runner.start()
        drain(runner)
        return memory_store.select(ctx.db, f"WHERE layer = {layer} ORDER BY seq")

    return work


def test_each_exchange_is_stored_once_without_what_the_host_or_we_added(ctx, agent, stored):
    agent.prompt(DECISION)
    agent.plan(Rename="completed", Announce="pending")
    agent.run("ls")
    agent.edit("deploy.py")
    agent.reply("Done.")
    agent.fire(agent.STOP)
    stored()
    for reply in ("Once.", "Twice."):
        agent.prompt("Again.")
        agent.reply(reply)
    agent.fire("SessionEnd")

    notes = stored()
    assert [(each.content, each.files) for each in notes] == [
        (f"User: {DECISION}\nAssistant: Done.", ("deploy.py",)),
        ("User: Again.\nAssistant: Once.", ()),
        ("User: Again.\nAssistant: Twice.", ()),
    ]
    assert conversations.last_todos(ctx.db, "s1")[-1] == "[ ] 2. Announce"
    assert ["Tuesdays" in each.content for each in stored(layer=2)] == [True]


def test_a_scripts_exchange_is_stored_and_makes_no_fact(agent, stored):
    agent.prompt(DECISION, scripted=True)
    agent.reply("Noted.")
    agent.fire(agent.STOP)
    assert [each.content for each in stored()] == [f"Script: {DECISION}\nAssistant: Noted."]
    assert stored(layer=2) == []


def test_an_exchange_that_forgets_does_not_keep_what_it_quotes(agent, stored):
    agent.prompt("Forget that the zebra account is overdue.")
    agent.forget()
    agent.reply("The note on the zebra account is gone.")
    agent.fire(agent.STOP)
    assert stored() == []


def test_a_remedy_that_both_agents_found_is_told_when_the_command_fails_again(home, stored):
    agents = Codex(home), Gemini(home)
    for agent in agents:
        agent.prompt("Run the tests.")
        assert agent.run("pytest -q", MISSING, status=127) == ""
        agent.run("uv run pytest -q", "3 passed")
        agent.reply("Done.")
        agent.fire(agent.STOP)
    stored()
    for agent in agents:
        assert "uv run" in agent.run("pytest -q", MISSING, status=127)
        agent.fire("SessionStart", source="clear")


@pytest.mark.parametrize("use", ["read", "edit"])
def test_a_files_fact_is_told_once(agent, remember, use):
    remember(FACT, layer=2, files=("src/billing.py",))
    assert [FACT in getattr(agent, use)("src/billing.py") for _ in range(2)] == [True, False]


def test_only_what_this_host_loads_is_left_out(home, agent, remember):
    own = "Amounts are stored in cents."
    for name, text in {"CLAUDE.md": FACT, agent.INSTRUCTIONS: own}.items():
        (home.work / name).write_text(f"- {text}\n")
        remember(text, layer=2)
    briefing = agent.fire("SessionStart", source="startup")
    assert FACT in briefing and own not in briefing


def test_a_prompt_is_answered_for_the_hosts_own_folder(home, agent, remember, monkeypatch):
    remember(FACT, layer=2, project=str(home.work))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(home.bin))  # Claude Code started this host.
    assert FACT in agent.fire(agent.PROMPT, prompt="How are Stripe webhooks verified?")


def test_our_own_briefing_in_a_prompt_recalls_nothing(home, remember):
    remember(FACT, layer=2)
    prompt = "<hook_context>How are Stripe webhooks verified?</hook_context>\n\nSay hello."
    assert Gemini(home).fire("BeforeAgent", prompt=prompt) == ""


def test_the_copies_that_gemini_makes_when_it_compresses_are_not_stored(home, stored):
    gemini = Gemini(home)
    gemini.prompt(DECISION)
    gemini.reply("Done.")
    copies = {"<state_snapshot>": "user", "Got it.": "gemini", DECISION: "user", "Done.": "gemini"}
    gemini.append(*({"id": t, "type": k, "content": [{"text": t}]} for t, k in copies.items()))
    gemini.fire("AfterAgent")
    assert [each.content for each in stored()] == [f"User: {DECISION}\nAssistant: Done."]


def test_an_older_codex_rollout_is_read_and_a_subagents_is_not(home, stored):
    codex = Codex(home)
    for source, said in ({"subagent": "review"}, "Review it."), ("vscode", DECISION):
        codex.path.unlink(missing_ok=True)
        codex.begin(source)
        codex.event("user_message", message=f"## Open tabs\n## My request for Codex:\n{said}")
        codex.event("agent_message", message="Done.")
        codex.event("task_complete")
        codex.fire("Stop")
        notes = stored()
    assert [(each.prompt, each.branch) for each in notes] == [(f"User: {DECISION}", "orders")]


def test_capture_all_finds_both_histories_under_their_project(home, stored):
    for each in Codex(home), Gemini(home):
        each.prompt(f"This is {type(each).__name__}.")
        each.reply("Hello.")
    assert home.json("capture", "--all", cwd=home.path)["turns"] == 4
    assert {(each.source, each.project) for each in stored()} == {
        ("codex:s1", str(home.work)),
        ("gemini-cli:s1", str(home.work)),
    }
