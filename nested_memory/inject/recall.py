"""What an agent is told with a prompt: the few memories that bear on it, and each only once."""

from collections.abc import Iterable
from itertools import islice

from nested_memory.context import Context
from nested_memory.inject import frame
from nested_memory.model import Memory
from nested_memory.store import highlights, hookstate
from nested_memory.store.hookstate import Conversation

LIMIT = 3

_LOOKED_AT = 10
_LONGEST = 600


def for_prompt(ctx: Context, session_id: str, prompt: str) -> str:
    """For a host that keeps what it is told in the conversation. Empty if nothing is relevant."""
    with hookstate.opened(ctx.settings.db) as state:
        known = hookstate.conversation(state, session_id)
        found = unseen(ctx, prompt, known, frame.source("claude-code", session_id))
        if found and session_id:
            shown = (*known.shown, *(memory.id for memory in found))
            hookstate.save_conversation(state, session_id, known._replace(shown=shown))
    return framed(ctx, found)


def note_briefing(ctx: Context, session_id: str, memory_ids: Iterable[str], *, fresh: bool) -> None:
    """`fresh` says that the model has lost all that came before, as after a compaction."""
    if not session_id:
        return
    with hookstate.opened(ctx.settings.db) as state:
        known = (
            Conversation(since=ctx.now()) if fresh else hookstate.conversation(state, session_id)
        )
        shown = (*known.shown, *memory_ids)
        hookstate.save_conversation(state, session_id, known._replace(shown=shown))


def unseen(ctx: Context, prompt: str, known: Conversation, own_source: str) -> list[Memory]:
    """The relevant memories that the model has not before it, as shown or as it was first said."""
    from nested_memory import search  # The briefing's hook has no use for it.

    if not ctx.settings.recall:
        return []
    found: dict[str, Memory] = {}
    for memory in search.relevant(ctx, prompt, exclude=set(known.shown), limit=_LOOKED_AT):
        in_view = known.since is not None and memory.created_at >= known.since
        if not (memory.source == own_source and in_view):
            found.setdefault(memory.content, memory)
    news = (each for each in found.values() if not highlights.repeats(ctx.db, each, known.shown))
    return list(islice(news, LIMIT))


def framed(ctx: Context, found: list[Memory]) -> str:
    lines = [frame.line(each, _LONGEST, with_project=ctx.scope() is None) for each in found]
    return frame.framed(lines) if lines else ""
