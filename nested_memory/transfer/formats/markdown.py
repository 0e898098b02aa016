"""Read Markdown that people and agents write: a CLAUDE.md, rules, notes, decisions, one fact."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nested_memory.model import Json
from nested_memory.text.display import shorten
from nested_memory.text.redaction import redact
from nested_memory.text.terms import is_cjk
from nested_memory.transfer.formats import decision_record, front_matter, markdown_blocks
from nested_memory.transfer.formats.lines import encoding_error
from nested_memory.transfer.formats.markdown_blocks import Block, says_nothing
from nested_memory.transfer.records import NO_ROW, Entry

MAX_DOCUMENT = 2_000_000

_LAYER = 2  # Someone has already boiled these down to facts.
_MAX_HEADING = 200
_MAX_SCOPE = 80
_MAX_FACT = 4_000
_MAX_LIST = 1_000
"""A longer list is no single statement, whatever announces it."""
_LABEL_LEVEL = 7
_RULE_KEYS = frozenset({"globs", "alwaysapply", "paths", "applyto"})
_INDEX_LINE = re.compile(r"\**+\[[^\]]*+\]\((?:\./)?([^):]+\.md)\)\**+(?: ?[-–—:][^\n]*+)?")


class _Statement(NamedTuple):
    line: int
    heading: str
    text: str


def read(
    document: str, is_pointer: Callable[[str], bool] = lambda _: False, *, rules: bool = False
) -> Iterator[Entry]:
    """Yield one file's memories. A line that only links to a file that `is_pointer` is none."""
    document, removed = redact(document)  # Before splitting: a private span may hold paragraphs.
    if removed:
        reach = " A <private> that is never closed runs to the end." * ("private span" in removed)
        yield Entry("redacted", NO_ROW, notes=[f"{', '.join(removed)}.{reach}"])
    lines = [line.rstrip() for line in document.replace("\xa0", " ").split("\n")]
    front, start = front_matter.read("\n".join(lines))
    shared = {
        "layer": front.get("layer", _LAYER),
        "project": front.get("project"),
        "created_at": front.get("createdat") or front.get("created") or front.get("date"),
        "tags": front.get("tags"),
    }
    body = "\n".join([""] * start + lines[start:])
    for line, heading, row in _rows(body, front, rules or not _RULE_KEYS.isdisjoint(front)):
        link = _INDEX_LINE.fullmatch(row["content"].removeprefix(f"{heading}: "))
        if row["content"] and not (link and is_pointer(link[1])):
            stated = shared | {key: value for key, value in row.items() if value}
            error = encoding_error(row["content"])
            yield Entry(f"line {line}", error or stated)


def linked_files(document: str) -> set[str]:
    return set(re.findall(r"\]\((?:\./)?([^()]++)\)", document))


def _rows(body: str, front: Mapping[str, str], rules: bool) -> Iterator[tuple[int, str, Json]]:
    blocks = markdown_blocks.parse(body)
    if not rules and _is_one_fact(front, blocks):
        yield 1, "", _fact(front, body.strip())
        return
    rest: list[Block] = []
    position = 0
    while position < len(blocks):
        section = _section(blocks, position)
        record = decision_record.read(section, front if position == 0 else {}) if section else None
        if record:
            yield section[0].line, section[0].text, record
        else:
            rest.append(blocks[position])
        position += len(section) if record else 1
    subject, scope = (
        (_subject(front), _scope(front)) if rules or "description" in front else ("", "")
    )
    for line, heading, text in _statements(rest, subject, rules):
        content = f"{heading}: {text}" if heading else text
        yield line, heading, {"content": content + scope}


def _section(blocks: Sequence[Block], start: int) -> Sequence[Block]:
    """Return the heading at `start` with all below it, or nothing if that is no heading."""
    level = blocks[start].level
    if not level:
        return ()
    ends = (end for end in range(start + 1, len(blocks)) if 0 < blocks[end].level <= level)
    return blocks[start : next(ends, len(blocks))]


def _is_one_fact(front: Mapping[str, str], blocks: Sequence[Block]) -> bool:
    """Return whether it is a memory file like Claude Code's, which says one thing."""
    described = "name" in front or "description" in front
    short = sum(len(block.source) for block in blocks) <= _MAX_FACT
    return described and short and ("type" in front or len(blocks) <= 3)


def _fact(front: Mapping[str, str], body: str) -> Json:
    name, description = front.get("name", ""), front.get("description", "")
    parts = [body] if description in body else [description, body]
    return {
        "content": "\n\n".join(filter(None, parts)) or name,
        "tags": ",".join(front.get(key, "").strip("[]") for key in ("type", "tags")),
        "cues": [shorten(name, _MAX_HEADING)],
    }


def _subject(front: Mapping[str, str]) -> str:
    named = front.get("title") or front.get("name") or front.get("description", "")
    return shorten(named, _MAX_SCOPE).rstrip(".")


def _scope(front: Mapping[str, str]) -> str:
    """Return the words that limit a rule to the files of its globs."""
    globs = front.get("globs") or front.get("paths") or front.get("applyto", "")
    globs = re.sub(r"""["']|^\[|\]$|\*\*/(?=\*)""", "", globs).strip(", ")
    applies_always = front.get("alwaysapply", "").lower() == "true" or not globs.strip("*./")
    return "" if applies_always else f"\n(Applies to {shorten(globs, _MAX_SCOPE)})"


def _statements(found: Sequence[Block], subject: str, rules: bool) -> Iterator[_Statement]:
    """Yield each paragraph and bullet with the headings above it.

    "Force-push main" under "Never" must not be remembered alone. The title is left out of a file
    about the whole project, and kept where there is a `subject` that it names better.
    """
    blocks = list(_joined(_with_labels(list(_with_long_lists_split(found)), rules)))
    titled = [block.level for block in blocks].count(1) == 1 and blocks[0].level == 1
    headings = {0: subject} if subject and not titled else {}
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        text = block.text
        if block.level or block.kind == "paragraph":  # A paragraph ends the list of a label.
            ended = block.level or _LABEL_LEVEL
            headings = {level: each for level, each in headings.items() if level < ended}
        if block.level and following and not 0 < following.level <= block.level:
            headings[block.level] = shorten(text.rstrip(":："), _MAX_HEADING)
            continue
        if says_nothing(text) or (block.level and _is_name(text, 2)):
            continue
        kept = [each for level, each in headings.items() if level != 1 or subject or not titled]
        path = kept or [each for each in headings.values() if not each.endswith(".md")]
        yield _Statement(block.line, " > ".join(filter(None, path)), text)


def _with_long_lists_split(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.kind == "ordered_list" and len(block.source) > _MAX_LIST:
            items = markdown_blocks.parse(block.source, split_numbered=True)
            yield from (item._replace(line=block.line + item.line - 1) for item in items)
        else:
            yield block


def _with_labels(blocks: Sequence[Block], rules: bool) -> Iterator[Block]:
    """Turn a line such as "**Testing**" into a heading for the bullets that follow it."""
    list_length = 0
    labelled = []
    for block in reversed(blocks):
        text = block.text.replace("**", "")
        one_line = block.kind == "paragraph" and "\n" not in text and len(text) <= _MAX_HEADING
        if one_line and list_length and not says_nothing(text):
            announces = text.endswith((":", "："))
            if (rules or list_length > _MAX_LIST) if announces else _is_name(text, 10):
                block = Block("heading", block.line, text, _LABEL_LEVEL)
        list_length = list_length + len(block.source) if block.kind == "list_item" else 0
        labelled.append(block)
    return reversed(labelled)


def _is_name(text: str, most_words: int) -> bool:
    """Return whether the text is a few words and no sentence, as "Key principles" is."""
    words = len(text.split()) + sum(map(is_cjk, text)) // 3
    return words <= most_words and not re.search(r"[.!?](?: |$)|[。:：]", text)


def _joined(blocks: Iterator[Block]) -> Iterator[Block]:
    """Keep a paragraph with the code or table after it, and with what its colon announces."""
    held: list[Block] = []
    for block in blocks:
        if held and not _continues(held, block):
            yield held[0]._replace(source="".join(each.source for each in held))
            held = []
        held.append(block)
    if held:
        yield held[0]._replace(source="".join(each.source for each in held))


def _continues(held: Sequence[Block], block: Block) -> bool:
    first, last = held[0], held[-1]
    if first.level or block.level:
        return False
    if block.kind == "fence" or block.text.startswith("|"):
        return True
    if first.kind != "paragraph":
        return False
    if last.kind == "paragraph":
        labels = block.kind == "ordered_list" and _is_name(last.text, 5)
        return labels or last.text.rstrip("*_").endswith((":", "："))
    return last.kind in ("list_item", "ordered_list") and block.kind == "list_item"
