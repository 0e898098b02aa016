"""Only the user's own act gives a memory authority, or ends a rule of theirs.

An agent acts for the user by quoting them. Its word is not enough: code must find the quote
in what the user typed, which is often only after the turn has been captured.
"""

import re
from collections.abc import Iterable

from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import superseding
from nested_memory.model import GLOBAL, USER_LABEL, Memory, short_id
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import grammar, terms
from nested_memory.text.comparing import wording

_RECENT_EXCHANGES = 200


def is_protected(db: Database, memory: Memory) -> bool:
    """Tell whether a memory is a rule of the user's, or one rests on it."""
    affected = (memory, *lineage.descendants(db, [memory.id]))
    return any(each.current and each.has_authority for each in affected)


def require_user(ctx: Context, act: str) -> None:
    """Raise unless the user is acting. `act` completes "Only the user can …"."""
    if ctx.actor != "user":
        raise InvalidInput(
            f"Only the user can {act}, and this came from an agent. "
            "They can do it in `nmem ui`, or with `nmem` in a terminal of their own."
        )


def guard(ctx: Context, memory: Memory, verb: str) -> None:
    """Raise if anyone but the user is about to end a rule of the user's."""
    if ctx.actor != "user" and is_protected(ctx.db, memory):
        require_user(ctx, f"{verb} {short_id(memory.id)}, which holds a rule of theirs")


def comes_from_user(db: Database, memory: Memory) -> bool:
    """Tell whether the user wrote or said a memory, or what it was distilled from."""
    return any(
        each.has_authority
        or each.origin == "user"
        or (each.origin == "conversation" and each.prompt)
        for each in (memory, *lineage.sources(db, memory.id))
    )


def replace_or_ask(ctx: Context, old: Memory, new: Memory) -> bool:
    """Supersede `old`, or ask in review if that is for the user to do. Tell whether it was done."""
    if ctx.actor != "user" and is_protected(ctx.db, old):
        review.propose(ctx.db, "conflict", old.id, ctx.now(), other_id=new.id)
        return False
    superseding.supersede(ctx.db, old, new)
    return True


def look_for_quote(ctx: Context, memory: Memory) -> None:
    """Look for a new memory's quote in the exchanges that are captured already."""
    recent = memory_store.newest(ctx.db, ctx.scope(), layer=1, limit=_RECENT_EXCHANGES)
    _confirm(ctx.db, memory, recent)


def confirm_quotes(db: Database, exchange: Memory) -> None:
    """Look in a new exchange for the quotes that have not been found yet."""
    for memory in memory_store.awaiting_quote(db):
        if memory.project in (GLOBAL, exchange.project):
            _confirm(db, memory, [exchange])


def sentence_with(quote: str, exchange: Memory) -> str:
    """Return the user's whole sentences that hold the quote, since a part may say the opposite."""
    if exchange.origin != "conversation" or len(terms.terms(quote)) < 2:
        return ""
    wanted = re.compile(rf"(?<![a-z0-9]){re.escape(wording(quote))}(?![a-z0-9])")
    length = len(grammar.sentences(quote))
    for typed in re.split(f"(?m)^{USER_LABEL}", exchange.prompt):
        sentences = grammar.sentences(typed) if wanted.search(wording(typed)) else []
        for start in range(len(sentences)):
            if wanted.search(wording(said := " ".join(sentences[start : start + length]))):
                return said
    return ""


def _confirm(db: Database, memory: Memory, exchanges: Iterable[Memory]) -> None:
    """Give a memory the authority of its quote, and let it replace the rules that came before."""
    found = ((each, sentence_with(memory.quote, each)) for each in exchanges)
    exchange, sentence = next((each for each in found if each[1]), (None, ""))
    if not exchange:
        return
    memory_store.update(db, [memory.id], quote=sentence, quote_found=True)
    lineage.mark_firsthand(db, memory.id)
    lineage.link(db, memory.id, [exchange.id])
    for old in (memory_store.find(db, each) for each in review.disputed_by(db, memory.id)):
        if old.current and old.seq < exchange.seq:
            superseding.supersede(db, old, memory)
            review.withdraw_conflict(db, old.id, memory.id)
