"""Read the front matter of a Markdown file.

No YAML parser is used: models write `description: Rule: …` and Cursor writes `globs: *.ts`, both
without quotes, which one would refuse.
"""

import re

from nested_memory.transfer.records import plain_key

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+\n(.*?\n)---[ \t]*+(?:\n|\Z)", re.DOTALL)


def read(document: str) -> tuple[dict[str, str], int]:
    """Return its values by their plain keys, at any depth, and how many lines it takes."""
    found = _FRONT_MATTER.match(document)
    if not found or not re.match(r"(?:\s*+#[^\n]*+)*+\s*+[\w -]++:", found[1]):
        return {}, 0
    parts: dict[str, list[str]] = {}
    key = ""
    for line in (each for each in found[1].splitlines() if not each.startswith("#")):
        if pair := re.match(r"\s*+(\w[\w-]*+) ?:(?: |$)(.*)", line):
            key, line = plain_key(pair[1]), "" if pair[2].strip() in ">-|-" else pair[2]
        parts.setdefault(key, []).append(re.sub(r"^\s*+- (.*)", r"\1,", line).strip())
    values = {key: _unquoted(" ".join(part).strip()) for key, part in parts.items()}
    return values, found[0].rstrip("\n").count("\n") + 1


def _unquoted(value: str) -> str:
    return value[1:-1] if value[:1] in "\"'" and value[-1:] == value[:1] else value
