"""Unwrap what Gemini CLI puts around a prompt and a command's output."""

import re
from typing import NamedTuple

_ADDED = r"(?s)<hook_context>.*?</hook_context>|\n--- Content from referenced files ---.*"
_RESULT = (
    r"(?s)(?:<untrusted_context>\n)?Output: (.*?)(?:\nExit Code: (-?\d+))?(\nSignal: \w+)?"
    r"(?:\nBackground PIDs: [\d, ]+)?(?:\nProcess Group PGID: \d+)?(?:\n</untrusted_context>)?"
    r"(?:\n\n<hook_context>.*)?"
)


class Result(NamedTuple):
    output: str
    failed: bool


def typed(prompt: str) -> str:
    """Return a prompt without the hooks' context and the contents of the files that it names."""
    return re.sub(_ADDED, "", prompt).strip()


def result(response: str) -> Result | None:
    """Return how a command ended, or None if it was cancelled, killed or left running."""
    found = re.fullmatch(_RESULT, response)
    if not found or found[3]:
        return None
    return Result("" if found[1] == "(empty)" else found[1], failed=bool(found[2]))
