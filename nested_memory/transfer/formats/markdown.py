"""Read Markdown that people and Claude Code write: a CLAUDE.md, a file of notes, a fact."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from nested_memory.model import Json
from nested_memory.text.display import shorten
from nested_memory.text.redaction import redact
from nested_memory.transfer.formats.lines import encoding_error
from nested_memory.transfer.records import NO_ROW, Entry, plain_key

MAX_DOCUMENT = 2_000_000

_LAYER = 2  # Someone has already boiled these down to facts.
_MAX_HEADING = 200
_INDEX_LINE = re.compile(r"\[[^\]]*+\]\(([^)]++)\)")
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+\n(.*?\n)---[ \t]*+(?:\n|\Z)", re.DOTALL)


class _Block(NamedTuple):
    kind: str
    start: int
    end: int
    heading: int
    """The level of a heading, and 0 for any other block."""


def read(document: str, indexed: frozenset[str] = frozenset()) -> Iterator[Entry]:
    """The memories in one file. A line that only points to a file in `indexed` is none."""
    document, removed = redact(document)  # Before splitting: a private span may hold paragraphs.
    if removed:
        reach = " A <private> that is never closed runs to the end." * ("private span" in removed)
        yield Entry("redacted", NO_ROW, notes=[f"{', '.join(removed)}.{reach}"])
    lines = [line.rstrip() for line in document.replace("\xa0", " ").split("\n")]
    front, start = _front_matter("\n".join(lines))
    shared = {
        "layer": front.get("layer", _LAYER),
        "project": front.get("project"),
        "created_at": front.get("createdat") or front.get("created") or front.get("date"),
    }
    if "name" in front or "description" in front:
        row = _fact(front, "\n".join(lines[start:]).strip())
        yield Entry("line 1", encoding_error(document) or shared | row)
        return
    for line, topic, body in _statements([""] * start + lines[start:]):
        link = _INDEX_LINE.match(body)
        if not (link and link[1].removeprefix("./") in indexed and "\n" not in body):
            content = f"{topic}: {body}" if topic else body
            row = shared | {"content": content, "tags": front.get("tags")}
            yield Entry(f"line {line}", encoding_error(content) or row)


def linked_files(document: str) -> set[str]:
    return set(re.findall(r"\]\((?:\./)?([^()]++)\)", document))


def _front_matter(document: str) -> tuple[dict[str, str], int]:
    """Its keys at any depth, and how many lines it takes.

    No YAML parser: models write `description: Rule: …` without quotes, which one would refuse.
    """
    found = _FRONT_MATTER.match(document)
    if not found or not re.match(r"\s*+[\w -]++:", found[1]):
        return {}, 0
    parts: dict[str, list[str]] = {}
    key = ""
    for line in found[1].splitlines():
        if pair := re.match(r"\s*+(\w[\w-]*+) ?:(?: |$)(.*)", line):
            key, line = plain_key(pair[1]), "" if pair[2].strip() in ">-|-" else pair[2]
        parts.setdefault(key, []).append(re.sub(r"^\s*+- (.*)", r"\1,", line).strip())
    values = {key: _unquoted(" ".join(part).strip()) for key, part in parts.items()}
    return values, found[0].rstrip("\n").count("\n") + 1


def _unquoted(value: str) -> str:
    return value[1:-1] if value[:1] in "\"'" and value[-1:] == value[:1] else value


def _fact(front: dict[str, str], body: str) -> Json:
    """One of Claude Code's memory files, which holds one fact however many paragraphs it has."""
    name, description = front.get("name", ""), front.get("description", "")
    parts = [body] if description in body else [description, body]
    return {
        "content": "\n\n".join(filter(None, parts)) or name,
        "tags": ",".join(front.get(key, "").strip("[]") for key in ("type", "tags")),
        "cues": [shorten(name, _MAX_HEADING)],
    }


def _statements(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each paragraph and bullet, with its line and the headings above it.

    "Force-push main" under "Never" must not be remembered alone.
    """
    blocks = list(_joined(_blocks(lines), lines))
    titled = [block.heading for block in blocks].count(1) == 1 and blocks[0].heading == 1
    headings: dict[int, str] = {}
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        body = _body(block, lines)
        if block.heading:
            headings = {level: each for level, each in headings.items() if level < block.heading}
            if following and not 0 < following.heading <= block.heading:
                headings[block.heading] = shorten(body.rstrip(":："), _MAX_HEADING)
                continue
        below_title = [each for level, each in headings.items() if level > 1 or not titled]
        topic = below_title or [each for each in headings.values() if not each.endswith(".md")]
        if body:
            yield block.start + 1, " > ".join(filter(None, topic)), body


def _blocks(lines: list[str]) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    # Raw HTML would swallow the lines after it. Nothing is rendered, so inline rules are waste.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference"])
    outer = ""
    for token in parser.parse("\n".join(lines)):
        if token.level == 0:
            outer = token.type
        if token.map and token.level == (outer == "bullet_list_open") and token.type != "hr":
            heading = int(token.tag[1]) if token.type == "heading_open" else 0
            yield _Block(token.type.removesuffix("_open"), token.map[0], token.map[1], heading)


def _joined(blocks: Iterator[_Block], lines: list[str]) -> Iterator[_Block]:
    """Keep a paragraph with the code after it, and with the list that its colon announces."""
    held, announced = None, False
    for block in blocks:
        is_list = block.kind in ("list_item", "ordered_list")
        if held and held.kind == "paragraph" and (block.kind == "fence" or (is_list and announced)):
            held = held._replace(end=block.end)
            continue
        if held:
            yield held
        held, announced = block, lines[block.end - 1].rstrip("*_").endswith((":", "："))
    if held:
        yield held


def _body(block: _Block, lines: list[str]) -> str:
    first, *rest = lines[block.start : block.end]
    if block.heading:
        return " ".join(re.sub(r"^ *#+|(?<= )#+$", "", " ".join([first, *rest[:-1]])).split())
    if block.kind == "list_item":
        return "\n".join([first.lstrip()[1:], dedent("\n".join(rest))]).strip()
    return "\n".join([first, *rest]).strip()
