"""Only the user's own act gives a memory authority, or ends a rule of theirs.

An agent acts for the user by quoting them. Its word is not enough: code must find the quote
in what the user typed, which is often only after the turn has been captured.
"""

import re
from collections.abc import Iterable, Iterator

from nested_memory import model
from nested_memory.context import Context
from nested_memory.memories import lifecycle
from nested_memory.model import GLOBAL, USER_LABEL, Memory, short_id
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import display, terms
from nested_memory.text.comparing import without_pasted, wording

_RECENT_EXCHANGES = 200
_NOT_LATIN = r"[^\W\x00-\u024f]"
_QUOTATION = r'"[^"]*"|“[^”]*”|「[^」]*」'
"""Words that lie wholly inside one are somebody else's."""


def is_protected(db: Database, memory: Memory) -> bool:
    """Tell whether a memory is a rule of the user's, or one rests on it."""
    affected = (memory, *lineage.descendants(db, [memory.id]))
    return any(each.current and each.has_authority for each in affected)


def guard(ctx: Context, memory: Memory, verb: str) -> None:
    """Raise if anyone but the user is about to end a rule of the user's."""
    if ctx.actor != "user" and is_protected(ctx.db, memory):
        model.require_user(ctx.actor, f"{verb} {short_id(memory.id)}, which holds a rule of theirs")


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
    lifecycle.supersede(ctx.db, old, new)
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


def typed_sentences(exchange: Memory) -> Iterator[list[str]]:
    """Yield the sentences of each prompt in an exchange, without what the user pasted."""
    if exchange.origin == "conversation":
        for prompt in re.split(f"(?m)^{USER_LABEL}", exchange.prompt):
            yield display.sentences(without_pasted(prompt))


def sentence_with(quote: str, exchange: Memory) -> str:
    """Return the user's whole sentences that hold the quote, since a part may say the opposite."""
    if len(terms.terms(quote)) < 2:
        return ""
    wanted = re.compile(rf"(?<![a-z0-9]){re.escape(wording(quote))}(?![a-z0-9])")
    length = len(display.sentences(quote))
    for sentences in typed_sentences(exchange):
        for start in range(len(sentences) if wanted.search(wording(" ".join(sentences))) else 0):
            said = " ".join(sentences[start : start + length])
            reported = (wording(each) for each in re.findall(_QUOTATION, said))
            if wanted.search(wording(said)) and not any(map(wanted.search, reported)):
                return said
    return ""


def _may_concern(said: str, text: str) -> bool:
    """Tell whether the user's words have one of the text's. In another script, they need not."""
    in_one_script = bool(re.search(_NOT_LATIN, said)) == bool(re.search(_NOT_LATIN, text))
    return bool(terms.key_terms(said) & terms.key_terms(text)) or not in_one_script


def _confirm(db: Database, memory: Memory, exchanges: Iterable[Memory]) -> None:
    """Give a memory the authority of its quote, and let it replace the rules that came before."""
    found = ((each, sentence_with(memory.quote, each)) for each in exchanges)
    exchange, sentence = next((each for each in found if each[1]), (None, ""))
    if not exchange:
        return
    if not _may_concern(sentence, memory.content):  # As in "no, don't do that again".
        review.propose(db, "rule", exchange.id, exchange.created_at, text=memory.content)
        return
    disputed = [memory_store.find(db, each) for each in review.disputed_by(db, memory.id)]
    if disputed and sentence.endswith(("?", "？")):  # To ask about a rule is not to end it.
        return
    lifecycle.assign(db, memory, quote=sentence, quote_found=True)
    lineage.mark_firsthand(db, memory.id)
    lifecycle.add_evidence(db, memory, [exchange])
    for twin in lineage.derived(db, exchange.id):  # The same sentence, taken word for word.
        if twin.current and twin.origin == "conversation" and twin.quote and twin.quote in sentence:
            lifecycle.retire(db, twin, memory)
    for old in disputed:
        if old.current and old.seq < exchange.seq:
            with review.undoable(db, "agent", "edit", old.id):
                lifecycle.supersede(db, old, memory)
            review.withdraw_conflict(db, old.id, memory.id)
