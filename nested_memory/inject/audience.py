"""Who is being told, what they already know, and so what may be told to them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from nested_memory.anchors.standing import Standing, in_checkout
from nested_memory.context import Context
from nested_memory.inject import frame
from nested_memory.model import Memory, short_id
from nested_memory.store import followed, overrides, warnings
from nested_memory.text.comparing import wording

_CHUNK = 20
_WITHDRAWN = "warning: holds something that was withdrawn"


@dataclass(frozen=True)
class Audience:
    """One agent in one conversation. The default is any agent at the start of a new one."""

    conversation: str = ""
    told: Mapping[str, bool] = field(default_factory=dict)
    """The ids of the memories in its context, and whether each was told whole."""
    since: datetime | None = None
    """It still sees the turns from this time on: the start, or the last compaction."""
    prompts: int = 0
    """How many prompts came before this event."""
    spent: int = 0
    """The characters that it has been told."""
    reminded: Collection[str] = ()
    """The ids of the lessons that it was told when a command failed."""
    recalled: Collection[str] = ()
    """The ids of the memories that it was told with a prompt."""
    loads: Callable[[Memory], bool] = lambda _: False
    """Whether its host has a memory in files of its own."""

    def knows(self, memory: Memory) -> bool:
        """Tell whether it has the whole memory before it: as told, as said or from a file."""
        own = bool(self.conversation) and memory.conversation == self.conversation
        in_view = own and (self.since is None or memory.created_at >= self.since)
        return self.told.get(memory.id, False) or in_view or self.loads(memory)


def holds(memory: Memory) -> bool:
    """Tell whether a memory may be told at all. A lesson is told, and its evidence is not."""
    is_evidence = memory.origin == "commands" and memory.layer == 1 and not memory.pinned
    return memory.current and not (memory.stale or memory.muted or memory.guess or is_evidence)


def believed(ctx: Context, memories: Iterable[Memory]) -> Iterator[Memory]:
    """Yield the memories that hold, as they stand in this checkout, unless their code is gone."""
    overridden = overrides.hidden(ctx.db, ctx.scope())
    held = (each for each in memories if holds(each) and each.id not in overridden)
    while chunk := list(islice(held, _CHUNK)):
        here = in_checkout(ctx.db, chunk, ctx.checkout)
        yield from (each for each in here if each.pinned or not each.outdated)


def describe(ctx: Context, memory: Memory, limit: int, reason: str) -> frame.Line:
    """Return a memory's line, with what an agent must know of where it comes from."""
    text = memory.content
    if memory.origin == "commit":
        text = "A commit: " + text.replace("\n\n", " | ", 1)
    elif memory.quote_found and wording(memory.quote) != wording(text):
        text = f'"{memory.quote}" (noted as: {text})'
    elif memory.origin == "conversation" and memory.layer > 1 and not memory.has_authority:
        text = f"The user said: {text}"
    if caveats := "; ".join(_caveats(ctx, memory)):
        text = f"({caveats}) {text}"
    return frame.line(memory, limit, reason, text=text, with_project=ctx.scope() is None)


def _caveats(ctx: Context, memory: Memory) -> Iterator[str]:
    if isinstance(memory, Standing):
        yield from (f"{old} is now {new}" for old, new in memory.moved[:3])
        if memory.branch:
            yield f"from branch {memory.branch}"
        if memory.outdated:
            yield f"outdated: {memory.outdated}"
    if memory.layer > 1 and (path := followed.overruled_by(ctx.db, memory.id)):
        yield f"newer than what {path} says"
    for newer in warnings.disputing(ctx.db, memory.id) if memory.pinned else ():
        yield f"warning: conflicts with the newer {short_id(newer)}" if newer else _WITHDRAWN
