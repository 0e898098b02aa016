"""Decide whether a memory is outdated, given which of its anchors are gone.

A long exchange or commit names many things in passing, so the anchors are weighed: the memory is
outdated when what it is mainly about is gone. docs/code.md explains the rule.
"""

import re
from collections.abc import Collection, Sequence

from nested_memory.anchors import names
from nested_memory.store.anchors import Anchor

_DEFINED = 1.0
_OTHER = 0.45
"""A file outlives the function that the memory is about, and a local variable comes and goes."""
_OPENING = 3.0
"""The factor for a name in the first sentence, which says what the rest is about."""
_PROSE = 1 / 1_200
"""The weight of each character: a long text says much that no lost name makes untrue."""

_SENTENCE_END = re.compile(r"\n|[.!?] |[。！？]")
_TITLED_LIST = re.compile(r".*[^:\n]\n\n[-*] ")
_NAMES_IN_REASON = 3


def reason(
    text: str, anchors: Sequence[Anchor], gone: Collection[Anchor], defined: Collection[Anchor]
) -> str:
    """Return why the memory is outdated, or nothing. `defined` are functions and the like."""
    opening = _SENTENCE_END.split(text, maxsplit=1)[0]
    if not gone or any(names.is_told_as_removed(opening, each.name) for each in gone):
        return ""
    expected = {each for each in gone if names.is_told_as_removed(text, each.name)}
    in_opening = [
        each
        for each in anchors
        if names.occurs(opening, each.name) or names.is_spelt_out(opening, each.name)
    ]
    subject_kind = "symbol" if any(each.kind == "symbol" for each in anchors) else "path"

    def weight(anchor: Anchor) -> float:
        is_subject = anchor.kind == subject_kind and anchor in in_opening
        return (_DEFINED if anchor in defined else _OTHER) * (_OPENING if is_subject else 1)

    lost = sorted((each for each in gone if each not in expected), key=weight, reverse=True)
    kept = [each for each in anchors if each not in lost]
    # A path given with the memory is what it is about, however long its text.
    prose = len(text) * _PROSE if any(each.name in text for each in anchors) else 0
    # Under a title that names no code, such as a squash's, a list names files in passing.
    title = _OTHER if prose and not in_opening and _TITLED_LIST.match(text) else 0
    if sum(map(weight, lost)) <= sum(map(weight, kept)) + prose + title:
        return ""
    return _listed([each.path if each.kind == "path" else each.name for each in lost])


def _listed(lost: list[str]) -> str:
    lost = list(dict.fromkeys(lost))
    shown, more = lost[:_NAMES_IN_REASON], lost[_NAMES_IN_REASON:]
    listed = ", ".join(shown) + (f" and {len(more)} more" if more else "")
    return f"{listed} {'is' if len(lost) == 1 else 'are'} no longer in the code"
