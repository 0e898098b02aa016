"""Read memories from Markdown: instruction files, rules, notes and decision records."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from nested_memory import paths, validate
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.model import Json
from nested_memory.text import dates
from nested_memory.text.display import shorten
from nested_memory.text.secrets import redact
from nested_memory.text.terms import is_cjk
from nested_memory.transfer import exporting, rows
from nested_memory.transfer.rows import NO_ROW, Entry, encoding_error, plain_key

# Read the front matter. No YAML parser is used: models write `description: Rule: …` and Cursor
# writes `globs: *.ts`, both without quotes, which one would refuse.

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+\n(.*?\n)---[ \t]*+(?:\n|\Z)", re.DOTALL)


def read_front_matter(document: str) -> tuple[dict[str, str], int]:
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


# Cut Markdown into headings, paragraphs and list items, and tell which of them say nothing.


_COMMENT = "<!---->"
_NEXT_BLOCK = r"\n[ \t]*+(?:\n|[-+*>#]++ |\d++[.)] |```)"
# As in CommonMark, a comment that opens a line runs to its `-->`. Any other ends with its block.
_CODE_OR_COMMENT = re.compile(
    r"(^[ \t]*+```.*?(?:^[ \t]*+```|\Z)|`[^`\n]*+`)"
    rf"|(?:^<!--(?:(?!-->).)*+|<!--(?:(?!-->|{_NEXT_BLOCK}).)*+)(-->)?",
    re.DOTALL | re.MULTILINE,
)
_DECORATION = re.compile(
    r"\[?!\[[^\[\]]*+\]\([^()]*+\)(?:\]\([^()]*+\))?"  # An image or a badge
    r"|\[[^\[\]]*+\]\(#[^()]*+\)"  # A line of a table of contents
    r"|</?(?:a|br|details|div|hr|img|p|picture|source)\b[^<>]*+>"
    r"|^ *+(?:\d++[.)]|\[[ x]\]|@[\w./~-]++$)",  # A list's number, a checkbox or an included file
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(
    r"todo|tb[acd]|n/a|coming soon|to be (?:written|added|filled in|determined|decided)"
    r"|(?:nothing|none|no [\w ]{1,30}) yet|no recent activity|lorem ipsum.*"
    r"|(?:todo\W++)?(?:add|describe|insert|write|fill in|your)\b[^.]{0,60}\bhere"
    r"|(?:todo|tbd)\W++(?:fill|describe|document|write) (?:this|in|me)\b.{0,30}"
    r"|\[[^\[\]]++\]|<[^<>:]++>|\{++[^{}:]++\}++",
    re.IGNORECASE,
)


class Block(NamedTuple):
    kind: str
    """markdown-it's name: heading, paragraph, fence, list_item, ordered_list, blockquote…"""
    line: int
    source: str
    """As written, with the blank lines after it."""
    level: int = 0
    """A heading's level, and 0 for any other block."""

    @property
    def text(self) -> str:
        """Return the block without its heading marks or bullet."""
        first, *rest = self.source.rstrip().split("\n")
        if self.level:
            return " ".join(re.sub(r"^ *#+|(?<= )#+$", "", " ".join([first, *rest[:-1]])).split())
        if self.kind == "list_item":
            item = re.sub(r"^ *+(?:\d++[.)]|[-+*])", "", first)
            return "\n".join([item, dedent("\n".join(rest))]).strip()
        return self.source.strip()


def parse_blocks(document: str, *, split_numbered: bool = False) -> list[Block]:
    """Return the top-level blocks, without comments. Each bullet is a block of its own."""
    lines = _CODE_OR_COMMENT.sub(_blank_comment, document).split("\n")
    found = list(_starts("\n".join(lines), split_numbered))
    ends = [*(start for _, start, _ in found[1:]), len(lines)]
    return [
        Block(kind, start + 1, "\n".join(map(_without_comment, lines[start:end])) + "\n", level)
        for (kind, start, level), end in zip(found, ends, strict=False)
        if kind != "hr"
    ]


def says_nothing(text: str) -> bool:
    """Return whether the text is only images, navigation or a template's placeholder."""
    rest = _DECORATION.sub("", text).strip(" \n*_.…()>")
    if not any(character.isalnum() for character in rest):
        return True
    return bool(_PLACEHOLDER.fullmatch(rest) or _PLACEHOLDER.fullmatch(text.strip()))


def _blank_comment(found: re.Match[str]) -> str:
    """Empty a comment and keep its lines. A mark stays, so that its section is not left empty."""
    return _COMMENT + "\n" * found[0].count("\n") if found[2] else found[0]


def _without_comment(line: str) -> str:
    return line.replace(_COMMENT, "").rstrip()


def _starts(document: str, split_numbered: bool) -> Iterator[tuple[str, int, int]]:
    from markdown_it import MarkdownIt

    # Raw HTML would swallow the lines after it. Nothing is rendered, so inline rules are waste.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference"])
    split = ("bullet_list_open", "ordered_list_open")[: 1 + split_numbered]
    outer = ""
    for token in parser.parse(document):
        if token.level == 0:
            outer = token.type
        if token.map and token.level == (outer in split):
            level = int(token.tag[1]) if token.type == "heading_open" else 0
            yield token.type.removesuffix("_open"), token.map[0], level


# Read an architecture decision record, in Nygard's form or MADR's, as one memory.


_ROLES = {
    "decision": r"d[eé]cisi[oó]n(?: outcome)?|decis[aã]o|entscheidung|решение|决策|决定|決定",
    "context": r"conte[xs]te?o?(?: and problem statement)?|kontext|контекст|背景|上下文",
    "status": r"status|statut|estado|статус|状态|ステータス",
    "date": r"date|datum|fecha|дата|日期|日付",
    "people": r"deciders|decision.makers|authors?|consulted|informed",
}
_FIELD = re.compile(r"[-*+ |]*+([\w -]{2,20}+)\**+ ?[:：|][* ]*+(.*)")
_ACCEPTED = re.compile(
    r"accept|approved|adopted|decided|akzept|angenommen|acept|принят|已接受|承認", re.IGNORECASE
)
_OPEN = re.compile(r"propos|draft", re.IGNORECASE)
_WITHDRAWN = re.compile(
    r"(?:^|[,;(] ?|\. )\W{0,4}(?:super[sc]eded|rejected|deprecated|obsolete|withdrawn|declined"
    r"|replaced|abgelehnt|ersetzt|rejeté|remplacé|rechazad|reemplazad"
    r"|отклон|замен|已废弃|已拒绝|已取代|却下|廃止)",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBER = re.compile(
    r"^(?:\[?ADR[- ]?\d++\]?[.:]?|\d++[.:]|0\d++) *+[-–—]? *+(?=\S)", re.IGNORECASE
)
_LINK = re.compile(r"\[([^\[\]]*+)\]\([^()]*+\)")
_STRUCK_OUT = re.compile(r"~~[^~]*+~~")
_TABLE_RULE = re.compile(r"[|: -]*+")


class _Section(NamedTuple):
    heading: str
    text: str


def _read_decision(blocks: Sequence[Block], front: Mapping[str, str]) -> Json | None:
    """Return the row for a heading and all below it, or None if that is no decision record."""
    title, *body = blocks
    preamble, sections = _split(body)
    fields, introduction = _fields(preamble)
    by_role = {_role(each.heading): each.text for each in sections}
    found = {role: front[role] for role in ("status", "date") if role in front} | fields | by_role
    status = _LINK.sub(r"\1", _STRUCK_OUT.sub("", found.get("status", ""))).strip()
    withdrawn = bool(_WITHDRAWN.search(status))
    if "decision" in by_role:
        is_record = "status" in found or "context" in found
    else:
        is_record = (withdrawn or bool(_ACCEPTED.match(status))) and (
            "context" in found or not sections
        )
    if not is_record:
        return None

    others = [each for each in sections if _role(each.heading) in (None, "context")]
    parts = [
        *(text for text in (found.get("decision", ""), introduction) if not says_nothing(text)),
        *(f"{each.heading}: {each.text}" for each in others if not says_nothing(each.text)),
    ]
    subject = _NUMBER.sub("", title.text)
    state = " ".join(status.replace("*", "").split()).rstrip(".")
    if state and (withdrawn or not _ACCEPTED.search(state)):
        subject += f" ({state})"
    content = ": ".join([subject, "\n\n".join(parts)]) if parts else subject
    return {
        "content": "" if says_nothing(title.text) else content,
        "tags": ["decision"],
        "status": "superseded" if withdrawn else None,
        "created_at": _date(found.get("date", "")),
    }


def _split(blocks: Sequence[Block]) -> tuple[str, list[_Section]]:
    """Return the text before the first heading, and the sections. Deeper headings stay text."""
    level = min((block.level for block in blocks if block.level), default=0)
    parts: list[tuple[str, list[str]]] = [("", [])]
    for block in blocks:
        if block.level and block.level == level:
            heading, _, value = block.text.partition(": ")  # As in "## Status: Accepted".
            parts.append((heading, [value + "\n"]) if _role(heading) else (block.text, []))
        elif not says_nothing(block.text):
            parts[-1][1].append(block.source)
    preamble, *sections = (_Section(heading, "".join(texts).strip()) for heading, texts in parts)
    return preamble.text, sections


def _fields(preamble: str) -> tuple[dict[str, str], str]:
    """Return the values of lines such as "* Status: accepted", and the other lines."""
    fields, rest = {}, []
    for line in _with_columns_as_lines(preamble.split("\n")):
        field = _FIELD.match(line)
        if field and (role := _role(field[1])) in ("status", "date", "people"):
            fields[role] = field[2].strip(" |")
        elif not (line and _TABLE_RULE.fullmatch(line)):
            rest.append(line)
    return fields, "\n".join(rest).strip()


def _with_columns_as_lines(lines: list[str]) -> list[str]:
    """Turn a table that has the fields as its columns into a line for each, as "Status: …"."""
    for at, (head, rule, row) in enumerate(zip(lines, lines[1:], lines[2:], strict=False)):
        names, values = (
            [cell.strip("* ") for cell in e.strip("|").split("|")] for e in (head, row)
        )
        is_table = "|" in rule and _TABLE_RULE.fullmatch(rule)
        # "| Status | Accepted |" heads a table that has the fields as its rows.
        if is_table and "status" in map(_role, names) and not any(map(_is_state, names)):
            fields = [f"{name}: {value}" for name, value in zip(names, values, strict=False)]
            return [*lines[:at], *fields, *lines[at + 3 :]]
    return lines


def _is_state(text: str) -> bool:
    return bool(_ACCEPTED.search(text) or _WITHDRAWN.search(text) or _OPEN.search(text))


def _role(heading: str) -> str | None:
    name = heading.strip("*:： 0123456789.").lower()
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), None)


def _date(spelling: str) -> str | None:
    """Return the date if it has one reading. Otherwise the file's date serves."""
    with suppress(InvalidInput):
        return dates.to_iso(dates.parse_datetime(spelling, "date"))
    return None


# Read Markdown that people and agents write: a CLAUDE.md, rules, notes, decisions, one fact.


MAX_DOCUMENT = 2_000_000

_LAYER = 2  # Someone has already boiled these down to facts.
_MAX_HEADING = 200
_MAX_SCOPE = 80
_MAX_FACT = 4_000
_MAX_LIST = 1_000
"""A longer list is no single statement, whatever announces it."""
_LABEL_LEVEL = 7
_OPTIONS = r"(?i)(?:considered (?:options|alternatives)|(?:options|alternatives) considered):?"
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
    front, start = read_front_matter("\n".join(lines))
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
    blocks = parse_blocks(body)
    if not rules and _is_one_fact(front, blocks):
        yield 1, "", _fact(front, body.strip())
        return
    rest: list[Block] = []
    position = 0
    while position < len(blocks):
        section = _section(blocks, position)
        record = _read_decision(section, front if position == 0 else {}) if section else None
        if record:
            yield section[0].line, section[0].text, record
        else:
            rest.append(blocks[position])
        position += len(section) if record else 1
    subject, scope = (
        (_subject(front), _scope(front)) if rules or "description" in front else ("", "")
    )
    if rest and any(each.level and re.fullmatch(_OPTIONS, each.text) for each in rest):
        subject = subject or rest[0].text  # A record with no decision yet is about its title.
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
            items = parse_blocks(block.source, split_numbered=True)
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


# Find the Markdown files that belong together, as in Claude Code's own memory folder.


_INDEX = "MEMORY.md"
# Never the whole tree: in a repository, that would take the README of every dependency.
_PATTERNS = ("*.md*", "memory/*.md", "*/memory/*.md", "rules/**/*.md*", ".cursor/rules/**/*.md*")
_SUFFIXES = (".md", ".mdc")
_RULES = (".mdc", ".cursorrules")


def in_folder(folder: Path) -> list[Path]:
    """Return its own files, its rules, or the memory of the projects in ~/.claude/projects."""
    for pattern in ("**/*.md*",) if folder.name == "rules" else _PATTERNS:
        found = [
            path for path in folder.glob(pattern) if path.suffix in _SUFFIXES and path.is_file()
        ]
        if found:
            return sorted(found)
    return []


def read_files(folder: Path, files: list[Path], encoding: str | None) -> Iterator[Entry]:
    names = frozenset(path.name for path in files)
    for path in files:
        name = path.relative_to(folder).as_posix()
        try:
            with path.open("rb") as file:
                document = rows.read_all(rows.open_lines(file, encoding), MAX_DOCUMENT)
        except (OSError, UnicodeError, NestedMemoryError) as error:
            yield Entry(name, InvalidInput(str(error)))
            continue
        for entry in _entries(path, document, names):
            yield entry._replace(place=f"{name}, {entry.place}")


def read_one(path: Path, document: str, encoding: str | None) -> Iterator[Entry]:
    """Yield a file's entries. An index brings along the files beside it to which it points."""
    beside = in_folder(path.parent) if path.name == _INDEX else []
    named = linked_files(document) - {_INDEX}
    linked = [each for each in beside if each.name in named]
    yield from _entries(path, document, frozenset(each.name for each in linked))
    yield from read_files(path.parent, linked, encoding)


def _entries(path: Path, document: str, indexed: frozenset[str]) -> Iterator[Entry]:
    if document.startswith(exporting.TITLE):
        yield from exporting.read_markdown(io.StringIO(document))
        return
    assumed = {
        "source": validate.name(path.name, "source"),
        "created_at": datetime.fromtimestamp(int(path.stat().st_mtime), UTC),
    }
    dashed_name = _dashed_name(path)
    file = paths.as_text(path)

    def is_pointer(name: str) -> bool:
        return name in indexed or not os.path.exists(path.parent / name)

    for entry in read(document, is_pointer, rules=path.name.endswith(_RULES)):
        yield entry._replace(assumed=assumed, dashed_name=dashed_name, file=file)


def _dashed_name(file: Path) -> str:
    """Return the name of the folder in ~/.claude/projects that holds this file, if one does."""
    for folder in file.parents:
        if folder.parent.name == "projects" and re.match("-|[A-Za-z]--", folder.name):
            return folder.name
    return ""
