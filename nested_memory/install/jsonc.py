"""Read and edit JSON that may hold comments. An edit leaves the rest of the text as it is."""

import json
import re
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """A member of an object, or an item of a list, with its place in the text."""

    key: str | int
    value: Any
    start: int
    value_start: int
    end: int


def blanked(text: str) -> str:
    """Return the text with spaces for its comments, so that every position stays the same."""
    return _STRING_OR_COMMENT.sub(
        lambda found: found[0] if found[0][0] == '"' else re.sub(".", " ", found[0]), text
    )


def edited(text: str, wanted: object, indent: str) -> str:
    """Return the text changed to hold `wanted`, one difference at a time."""
    while json.loads(bare := blanked(text)) != wanted:
        text = _Editor(text, bare, indent).step(len(bare) - len(bare.lstrip()), wanted, depth=0)
    return text


class _Editor(NamedTuple):
    text: str
    bare: str
    indent: str

    def step(self, start: int, wanted: Any, depth: int) -> str:
        """Return the text with the first difference within the value at `start` removed."""
        found, end = _DECODER.raw_decode(self.bare, start)
        if not (isinstance(found, dict | list) and type(found) is type(wanted)):
            return self.text[:start] + self._dumps(wanted, depth) + self.text[end:]
        members = self._members(start, end)
        keyed = wanted if isinstance(wanted, dict) else dict(enumerate(wanted))
        for member in members:
            differs = member.key not in keyed or member.value != keyed[member.key]
            shortened = isinstance(wanted, list) and len(wanted) < len(found)
            if member.key not in keyed or (differs and shortened):
                return self._without(member, members)
            if differs:
                return self.step(member.value_start, keyed[member.key], depth + 1)
        key = next(each for each in keyed if each not in {member.key for member in members})
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        return self._with(label + self._dumps(keyed[key], depth + 1), members, end - 1, depth)

    def _members(self, start: int, end: int) -> list[_Member]:
        members: list[_Member] = []
        position = self._after_gap(start + 1)
        while position < end - 1:
            key, value_start = len(members), position
            if self.bare[start] == "{":
                key, key_end = _DECODER.raw_decode(self.bare, position)
                value_start = self._after_gap(key_end)
            value, value_end = _DECODER.raw_decode(self.bare, value_start)
            members.append(_Member(key, value, position, value_start, value_end))
            position = self._after_gap(value_end)
        return members

    def _without(self, member: _Member, members: list[_Member]) -> str:
        text, start = self.text, len(self.text[: member.start].rstrip(" \t"))
        if re.match(r"[, \t]*\n", text[member.end :]) and text[start - 1] == "\n":
            start -= 1  # Its line goes with it.
        if member is not members[-1]:
            comma = self.bare.index(",", member.end)
            return text[:start] + text[member.end : comma] + text[comma + 1 :]
        if member is members[0]:
            return text[:start] + text[member.end :]
        comma = self.bare.rindex(",", 0, member.start)
        return text[:comma] + text[comma + 1 : start] + text[member.end :]

    def _with(self, added: str, members: list[_Member], closing: int, depth: int) -> str:
        last = members[-1].end if members else closing
        before = self.text[:last] + "," * bool(members) + self.text[last:closing]
        lines = (before.rstrip(), self.indent * (depth + 1) + added, self.indent * depth)
        return "\n".join(lines) + self.text[closing:]

    def _after_gap(self, position: int) -> int:
        gap = _GAP.match(self.bare, position)
        return gap.end() if gap else position

    def _dumps(self, value: object, depth: int) -> str:
        text = json.dumps(value, indent=self.indent, ensure_ascii=False)
        return text.replace("\n", "\n" + self.indent * depth)
