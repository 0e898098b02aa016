"""Notes without a model: what was said, trimmed, at an importance that keeps it in the back."""

import re
from dataclasses import replace
from typing import NamedTuple

from nested_memory.capture.turns import Turn, trimmed
from nested_memory.context import Context
from nested_memory.model import Entity, Memory
from nested_memory.text import english
from nested_memory.text import terms as text
from nested_memory.text.redaction import MARK

_LONGEST = {"user": 1_200, "assistant": 600}
_IMPORTANCE = {"user": 0.3, "assistant": 0.2}
_LABEL = {"user": "", "assistant": "Assistant: "}

_FEWEST_WORDS = 2
_FEWEST_WORDS_ASKED = 4
_SIGNS_IN_A_WORD = 3
_STEERING = """
    ahead alright awesome bye carry commit continue cool excellent fine fix fixed go going good got
    great hello help hey hi it's keep let's lgtm looks next nice nope noted ok okay one perfect
    proceed push retry right run sorry sounds step stop sure test tests thank thanks that's try
    understood wait welcome work worked works yeah yep yes you're
"""
_EMPTY_WORDS = english.FUNCTION_WORDS | frozenset(_STEERING.split())
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s|$)")


class Note(NamedTuple):
    memory: Memory
    entities: tuple[Entity, ...] = ()
    by_rule: bool = False


def notes(ctx: Context, turns: list[Turn]) -> list[Note]:
    """Of words that are said again, the last saying is kept, since it is the one that stands."""
    latest = {(turn.role, turn.text): turn for turn in turns if is_substantial(turn)}
    return [_note(ctx, turn) for turn in turns if latest.get((turn.role, turn.text)) is turn]


def is_substantial(turn: Turn) -> bool:
    """Whether it says anything once the conversation is gone. "Yes, go ahead" does not."""
    if _SLASH_COMMAND.match(turn.text):
        return False
    words = [word.lower() for word in text.words(turn.text.replace(MARK, ""))]
    telling = sum(
        len(word) / _SIGNS_IN_A_WORD if text.is_cjk(word) else 1
        for word in words
        if word not in _EMPTY_WORDS
    )
    return telling >= (_FEWEST_WORDS_ASKED if turn.text.endswith(("?", "？")) else _FEWEST_WORDS)


def as_memory(ctx: Context, turn: Turn) -> Memory:
    moment = turn.at or ctx.now()
    return Memory(
        content=turn.text,
        created_at=moment,
        project=ctx.project,
        source=turn.source,
        origin="conversation",
    )


def _note(ctx: Context, turn: Turn) -> Note:
    content = _LABEL[turn.role] + trimmed(turn.text, _LONGEST[turn.role])
    memory = replace(as_memory(ctx, turn), content=content, importance=_IMPORTANCE[turn.role])
    return Note(memory, by_rule=True)
