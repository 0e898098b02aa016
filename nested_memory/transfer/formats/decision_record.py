"""Read an architecture decision record, in Nygard's form or MADR's, as one memory."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from nested_memory.errors import InvalidInput
from nested_memory.model import Json
from nested_memory.text import dates
from nested_memory.transfer.formats.markdown_blocks import Block, says_nothing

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


def read(blocks: Sequence[Block], front: Mapping[str, str]) -> Json | None:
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
    return {
        "content": ""
        if says_nothing(title.text)
        else ": ".join([subject, "\n\n".join(parts)][: 1 + bool(parts)]),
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
