"""Remember what each conversation was told and why, so that nothing is told twice."""

from collections.abc import Callable
from dataclasses import replace

from nested_memory.inject.audience import Audience
from nested_memory.inject.frame import Telling, cost
from nested_memory.store import told
from nested_memory.store.connection import Database


def tell(
    state: Database,
    event: told.Event,
    audience: Audience,
    compose: Callable[[Audience], Telling],
    *,
    fresh: bool = False,
) -> Telling:
    """Compose for an audience with what the log knows of it, and log the result.

    `fresh` says that the agent has lost all that came before, as after a compaction.
    """
    if not event.conversation:
        return compose(audience)
    listener = told.listener(state, event, fresh=fresh)
    telling = compose(replace(audience, **listener._asdict()))
    told.record(state, event, _entries(telling), len(telling.text))
    return telling


def record_turn(state: Database, event: told.Event, telling: Telling) -> None:
    """Log for a host that is told afresh at every turn. A repeat is only counted."""
    entries, chars = _entries(telling), len(telling.text)
    if event.conversation and not told.count_repeat(state, event, entries, chars):
        told.record(state, event, entries, chars)


def _entries(telling: Telling) -> list[told.Entry]:
    return [
        told.Entry(each.memory.id, each.reason, cost(each.text), each.whole)
        for each in telling.lines
    ]
