"""Pick one conversation's exchanges as a batch, with the facts to show beside them."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from nested_memory.context import Context
from nested_memory.distill.batch import abridged
from nested_memory.model import GLOBAL, Memory
from nested_memory.search import similar
from nested_memory.store import backlog, highlights
from nested_memory.store.backlog import Queue

MAX_CHARS = 40_000
"""A longer conversation is read in parts."""
MAX_KNOWN_CHARS = 3_000
"""With the prompt, this is the fixed cost of a conversation."""

_MAX_EXCHANGES = 100
_ALIKE_PER_EXCHANGE = 4
_LEADING_FACTS = 8


def waiting_with(ctx: Context, exchange: Memory, queue: Queue) -> list[Memory]:
    """Return the waiting exchanges of the same conversation that fit in a request, in order."""
    taken: list[Memory] = []
    room = MAX_CHARS
    for each in backlog.of_conversation(ctx.db, exchange, queue, _MAX_EXCHANGES):
        if (room := room - len(abridged(each))) < 0 and taken:
            break
        taken.append(each)
    return taken


def related_facts(ctx: Context, exchanges: Sequence[Memory]) -> Iterator[Memory]:
    """Yield the facts most like what was said, then the leading ones, global facts included."""
    scope = tuple(dict.fromkeys((exchanges[0].project, GLOBAL)))
    matches = [
        similar(ctx, said, project=project, layer=2, limit=_ALIKE_PER_EXCHANGE)
        for said in (each.prompt[:1_000] or abridged(each) for each in exchanges)
        for project in scope
    ]
    yield from filter(None, chain.from_iterable(zip_longest(*matches)))
    yield from islice(highlights.most_important(ctx.db, scope, 2), _LEADING_FACTS)
