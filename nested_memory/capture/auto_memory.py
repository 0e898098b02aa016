"""Follow the notes that Claude Code saves in its own memory folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from nested_memory import decoding
from nested_memory.capture import following
from nested_memory.capture.following import Passage
from nested_memory.context import Context
from nested_memory.inject import host_files

_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\s*", re.DOTALL)
_DESCRIPTION = re.compile(r"^description: *[\"']?(\w.*?)[\"']?$", re.MULTILINE)
_ITEM_BREAK = re.compile(r"\n\s*\n|\n(?=[-*] |#)")
_INDEX_LINE = re.compile(r"[-*] +\[[^\]]*\]\([^)]*\.md\)")


def follow(ctx: Context, folder: str) -> int:
    """Bring in what Claude Code has saved for the project in `folder`."""
    saved = host_files.auto_memory_folder(Path(folder))
    return following.follow(ctx, saved, host_files.AUTO_MEMORY, _passages)


def _passages(path: Path) -> Iterator[Passage]:
    text = "\n".join(decoding.decode(path.read_bytes(), "replace").splitlines())
    if front := _FRONT_MATTER.match(text):  # One fact to a file, which its description sums up.
        body, summary = text[front.end() :].strip(), _DESCRIPTION.search(front[1])
        repeated = not summary or summary[1].rstrip(".").lower() in body.lower()
        yield Passage(body if repeated or not summary else f"{summary[1]}\n{body}".strip())
    elif path.name != "MEMORY.md":
        yield Passage(text.strip())
    else:
        yield from _items(text)


def _items(index: str) -> Iterator[Passage]:
    """Yield what is written straight into the index, each item under its heading."""
    heading = ""
    for item in map(str.strip, _ITEM_BREAK.split(index)):
        if item.startswith("#"):
            title, _, item = item.partition("\n")
            heading = title.lstrip("# ") + ": " if title.startswith("##") else ""
        if item and not _INDEX_LINE.match(item):
            yield Passage(heading + item.lstrip("-* "))
