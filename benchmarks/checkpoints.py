"""Read the real Claude Code conversations that entireio/cli publishes on a branch of its own."""

import json
import re
import subprocess
from typing import NamedTuple

COMMIT = "394f81fa"

_NOT_TYPED = ("<", "[Request interrupted", "Operation stopped", "This session is being continued")


class Conversation(NamedTuple):
    began: str
    session: str
    blob: str
    folder: str
    branch: str


class Step(NamedTuple):
    """One hook event of a conversation, or something typed that fires none."""

    uuid: str
    event: str
    about: str = ""
    fields: dict = {}  # noqa: RUF012


class Checkpoints:
    def __init__(self, git, repository):
        self.repository = repository
        self._git = [git, "-C", str(repository)]

    def conversations(self):
        """Return the longest copy of each conversation, by start time."""
        listing = self._run("ls-tree", "-r", "-l", COMMIT).splitlines()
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

    def main_before(self, time):
        return self._run("rev-list", "-1", "--first-parent", f"--before={time}", "main").strip()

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
    """Yield each prompt, Read, Edit and failed Bash call, and the other typed records."""
    calls = {}
    for record in _records(transcript.split("\n")):
        if record.get("type") not in ("user", "assistant") or record.get("isSidechain"):
            continue
        content = record["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            if block["type"] == "tool_use":
                calls[block["id"]] = block
            elif block["type"] == "tool_result" and block["tool_use_id"] in calls:
                yield _tool_step(record["uuid"], calls.pop(block["tool_use_id"]), block)
        if record["type"] == "user" and not record.get("isMeta") and (prompt := _prompt(blocks)):
            yield Step(record["uuid"], "UserPromptSubmit", prompt, {"prompt": prompt})


def _prompt(blocks):
    texts = [each["text"].strip() for each in blocks if each["type"] == "text"]
    if texts and texts[0].startswith("<command-message>"):
        return " ".join(re.findall(r"<command-(?:name|args)>(.*?)</", texts[0], re.DOTALL))
    return "\n".join(text for text in texts if not text.startswith(_NOT_TYPED))


def _tool_step(uuid, call, result):
    fields = {"tool_name": call["name"], "tool_input": call["input"], "tool_use_id": call["id"]}
    if call["name"] in ("Read", "Edit") and not result.get("is_error"):
        return Step(uuid, "PostToolUse", call["input"].get("file_path", ""), fields)
    error = str(result.get("content"))
    if call["name"] == "Bash" and result.get("is_error") and error.startswith("Exit code"):
        return Step(uuid, "PostToolUseFailure", call["input"]["command"], fields | {"error": error})
    return Step(uuid, "")


def _records(lines):
    for line in lines:
        if '"type":"progress"' not in line[:600]:
            try:
                yield json.loads(line)
            except ValueError:
                continue
