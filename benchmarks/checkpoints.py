"""Read the real Claude Code conversations that some repositories publish on a branch of theirs."""

import json
import re
import subprocess
from typing import NamedTuple

COMMITS = {
    "raman325/lock_code_manager": "32fa88781e",
    "melagiri/code-insights": "8b4d841370",
    "entireio/cli": "394f81fa",
    "135yshr/meow": "3f8af0d7b8",
}

_NOT_TYPED = ("<", "[Request interrupted", "Operation stopped", "This session is being continued")


class Conversation(NamedTuple):
    began: str
    session: str
    blob: str
    folder: str
    branch: str


class Step(NamedTuple):
    """One hook event of a conversation, or a record that fires none."""

    uuid: str
    event: str
    about: str = ""
    fields: dict = {}  # noqa: RUF012
    at: str = ""


class Checkpoints:
    def __init__(self, git, repository):
        self.repository = repository
        self._git = [git, "-C", str(repository)]
        self.name = next(name for name, commit in COMMITS.items() if self._has(commit))
        self.trunk = "main" if self._has("main") else "master"

    def conversations(self):
        """Return the longest copy of each conversation, by start time."""
        listing = self._run("ls-tree", "-r", "-l", COMMITS[self.name]).splitlines()
        files = [line.split() for line in listing if line.endswith("full.jsonl")]
        sized = sorted((int(size), blob) for _, _, blob, size, _ in files if size.isdigit())
        found = {}
        for _, blob in sized:
            if first := self._opening(blob):
                found[first["sessionId"]] = Conversation(
                    first["timestamp"],
                    first["sessionId"],
                    blob,
                    first["cwd"],
                    first.get("gitBranch", ""),
                )
        return sorted(found.values())

    def transcript(self, conversation, folder):
        """Return a conversation's transcript as if it had taken place in `folder`."""
        return self._run("cat-file", "blob", conversation.blob).replace(
            conversation.folder, str(folder)
        )

    def trunk_before(self, time):
        return self._run("rev-list", "-1", "--first-parent", f"--before={time}", self.trunk).strip()

    def _has(self, revision):
        command = [*self._git, "cat-file", "-e", revision]
        return subprocess.run(command, capture_output=True).returncode == 0

    def _opening(self, blob):
        """Return the first record that names its conversation, and read no further."""
        command = [*self._git, "cat-file", "blob", blob]
        with subprocess.Popen(command, stdout=subprocess.PIPE, errors="replace") as git:
            first = next((r for r in _records(git.stdout) if "sessionId" in r and "cwd" in r), None)
            git.kill()
        return first

    def _run(self, *arguments):
        return subprocess.check_output([*self._git, *arguments]).decode(errors="replace")


def steps(transcript):
    """Yield each record, and then the event of its prompt, Read, Edit or Bash call."""
    calls = {}
    for record in _records(transcript.split("\n")):
        if record.get("type") in ("user", "assistant") and not record.get("isSidechain"):
            yield from (e._replace(at=record["timestamp"]) for e in _steps_of(record, calls))


def _steps_of(record, calls):
    content = record["message"]["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    yield Step(record["uuid"], "")
    for block in blocks:
        if block["type"] == "tool_use":
            calls[block["id"]] = block
            if block["name"] == "Bash":
                yield Step(record["uuid"], "PreToolUse", *_about(block))
        elif block["type"] == "tool_result" and block["tool_use_id"] in calls:
            yield _tool_step(record["uuid"], calls.pop(block["tool_use_id"]), block)
    if record["type"] == "user" and not record.get("isMeta") and (prompt := _prompt(blocks)):
        yield Step(record["uuid"], "UserPromptSubmit", prompt, {"prompt": prompt})


def _prompt(blocks):
    texts = [each["text"].strip() for each in blocks if each["type"] == "text"]
    if texts and texts[0].startswith("<command-message>"):
        return " ".join(re.findall(r"<command-(?:name|args)>(.*?)</", texts[0], re.DOTALL))
    return "\n".join(text for text in texts if not text.startswith(_NOT_TYPED))


def _about(call):
    fields = {"tool_name": call["name"], "tool_input": call["input"], "tool_use_id": call["id"]}
    return call["input"].get("command") or call["input"].get("file_path", ""), fields


def _tool_step(uuid, call, result):
    (about, fields), output = _about(call), str(result.get("content"))
    if call["name"] in ("Read", "Edit", "Write", "Bash") and not result.get("is_error"):
        return Step(uuid, "PostToolUse", about, fields | {"tool_response": {"stdout": output}})
    if call["name"] == "Bash" and output.startswith("Exit code"):
        return Step(uuid, "PostToolUseFailure", about, fields | {"error": output})
    return Step(uuid, "")


def _records(lines):
    for line in lines:
        if '"type":"progress"' not in line[:600]:
            try:
                yield json.loads(line)
            except ValueError:
                continue
