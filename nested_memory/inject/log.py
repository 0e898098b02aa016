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
    entries = [
        told.Entry(each.memory.id, each.reason, cost(each.text), each.whole)
        for each in telling.lines
    ]
    told.record(state, event, entries, len(telling.text))
    return telling
