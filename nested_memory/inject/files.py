"""What an agent is told when it reads or edits a file: what is tied to it and worth knowing."""

import re
from pathlib import Path

from nested_memory.context import Context
from nested_memory.inject import frame
from nested_memory.inject.audience import Audience, believed, describe
from nested_memory.inject.frame import Line, Section, Telling
from nested_memory.store import ties
from nested_memory.store.ties import Tie

MAX_FACTS = 3

_LOOKED_AT = 12
_LONGEST_FACT = 1_000
_FEW_OCCASIONS = 2
"""Of a file with a longer past, no single conversation or commit says what matters."""
_FEW_FILES = 2
_LONGEST_COMMIT, _LONGEST_EXCHANGE = 1_500, 600
"""Anything longer reports on work, and is no decision about one file."""
_MOST_TOLD = 24
"""Past so many memories in one conversation, only facts are worth the room."""
_CONSTRAINT = r"(?i)\b(?:must|never|invariant|deliberate(?:ly)?|on purpose|rolled back|the only)\b"
_REASON = r"(?i)\b(?:because|always|intentional(?:ly)?|work-?around)\b"
"""These count only in the user's words. Every report of work has them."""


def for_file(ctx: Context, audience: Audience, path: Path, folder: str) -> Telling:
    root = ctx.checkout.root if ctx.checkout else Path(folder)
    outside_git = path.relative_to(root).as_posix() if path.is_relative_to(root) else None
    name = ctx.checkout.relative(path) if ctx.checkout else outside_git
    if not (name and ctx.settings.recall):
        return Telling()
    with ctx.db.snapshot():
        tied = ties.to_path(ctx.db, ctx.scope(), name, _LOOKED_AT).ties
        stated = believed(ctx, (tie.memory for tie in tied if not tie.memory.is_narrative))
        # The best come first even if they were told, or each read would bring the next best.
        best = sorted(stated, key=lambda each: (each.pinned, each.importance), reverse=True)
        facts = [
            describe(ctx, each, _LONGEST_FACT, f"tied to {name}")
            for each in best[:MAX_FACTS]
            if each.id not in audience.told and not audience.knows(each)
        ]
        narrative = [tie for tie in tied if tie.memory.is_narrative]
        lines = [] if best else _past(ctx, audience, narrative, name)
    heading = f"## On {frame.inert(name, 200)}"
    standing = [each for each in facts if each.memory.has_authority]
    background = [each for each in facts if each not in standing] + lines
    return frame.telling([Section(heading, standing, standing=True), Section(heading, background)])


def _past(ctx: Context, audience: Audience, tied: list[Tie], name: str) -> list[Line]:
    """Return the last word on a file with a short past, if it states a constraint."""
    occasions = {tie.memory.conversation or tie.memory.id for tie in tied}
    if not 0 < len(occasions) <= _FEW_OCCASIONS or len(audience.told) > _MOST_TOLD:
        return []
    if any(tie.memory.id in audience.told or audience.knows(tie.memory) for tie in tied):
        return []
    for memory, _, changed in tied:
        longest = _LONGEST_COMMIT if memory.origin == "commit" else _LONGEST_EXCHANGE
        reasoned = re.search(_CONSTRAINT, memory.content) or re.search(_REASON, memory.prompt)
        if reasoned and 0 < changed <= _FEW_FILES and len(memory.content) <= longest:
            from nested_memory.inject import endings, excerpts  # They load all of search.

            return excerpts.lines(ctx, endings.of_exchange(ctx, memory), {}, f"the past of {name}")
    return []
