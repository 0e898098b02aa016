"""Distill a conversation with no model. Only strong evidence makes a fact, in the user's words."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal

from nested_memory.context import Context
from nested_memory.distill import reversals, statements
from nested_memory.distill.batch import Batch
from nested_memory.distill.statements import Evidence, Statement
from nested_memory.distill.verification import Item, Verdict
from nested_memory.memories import superseding
from nested_memory.model import Memory
from nested_memory.store import index, lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.index import Filter, Postings
from nested_memory.store.memories import position
from nested_memory.text import english
from nested_memory.text import terms as text
from nested_memory.text.terms import key_terms

IMPORTANCE = {Evidence.EXPLICIT: 0.8, Evidence.RULE: 0.7, Evidence.DETAIL: 0.5}
_SAME_WORDS = 0.7
_COMPARED = 40
_NAME = re.compile(r"(?:\b(?:in|to|into|under|on) (?:\w+ )?|(?<=[a-z]): ?)([A-Z][a-z]{2,})\b(?!:)")
"""The name of a place where something is to go."""
_LONGEST_REQUEST = 80
_EVERYWHERE = re.compile(r"\bin (?:every|any|all(?: of)? my) (?:repo|project)", re.IGNORECASE)


def judge(ctx: Context, batch: Batch) -> Verdict:
    """Return the facts in a batch of exchanges. Every exchange passes."""
    verdict = Verdict()
    for exchange in batch.inputs:
        for statement in statements.find(exchange.prompt):
            if item := _fact(ctx, exchange, statement):
                _add(verdict, batch, item)
    return verdict


def follow_up(ctx: Context, batch: Batch) -> None:
    """Queue what was merely likely for review, and settle the facts that the user took back."""
    for exchange in batch.inputs:
        made = {fact.content: fact for fact in lineage.derived(ctx.db, exchange.id)}
        for statement in statements.find(exchange.prompt):
            said, evidence = statement
            is_open = evidence == Evidence.LIKELY and said not in made
            if is_open and not _was_rejected(ctx, exchange, said):
                review.propose(ctx.db, "rule", exchange.id, exchange.created_at, text=said)
            for fact in batch.known:
                if reversals.takes_back(statement, exchange, fact.content):
                    _take_back(ctx, memory_store.find(ctx.db, fact.id), made.get(said, exchange))


def _take_back(ctx: Context, fact: Memory, later: Memory) -> None:
    """Retire a fact that these rules made. Of any other, only the user can say."""
    if not fact.current or fact.id == later.id or fact.created_at >= later.created_at:
        return
    if fact.origin == "conversation" and not fact.pinned and fact.project == later.project:
        superseding.supersede(ctx.db, fact, later)
    else:
        review.propose(ctx.db, "conflict", fact.id, later.created_at, other_id=later.id)


def _fact(ctx: Context, exchange: Memory, statement: Statement) -> Item | None:
    said, evidence = statement
    if evidence >= Evidence.DETAIL:
        scope: Literal["global", "project"] = "global" if _EVERYWHERE.search(said) else "project"
        quote = said if evidence == Evidence.EXPLICIT else ""
        return Item(said, (exchange,), importance=IMPORTANCE[evidence], scope=scope, quote=quote)
    if _was_rejected(ctx, exchange, said):
        return None
    if evidence == Evidence.LIKELY:
        for earlier, other in _said_before(ctx, exchange, key_terms(said)):
            if other.evidence and is_same(said, other.text):
                return Item(said, (earlier, exchange), importance=IMPORTANCE[Evidence.RULE])
    return _recurring_request(ctx, exchange, said)


def _was_rejected(ctx: Context, exchange: Memory, said: str) -> bool:
    return any(is_same(said, each) for each in review.rejected_rules(ctx.db, exchange.id))


def _add(verdict: Verdict, batch: Batch, item: Item) -> None:
    if same := next((each for each in batch.known if is_same(each.content, item.text)), None):
        verdict.confirmed.append((same, item.sources))
    elif not any(is_same(each.text, item.text) for each in verdict.items):
        verdict.items.append(replace(item, origin="conversation"))


def _recurring_request(ctx: Context, exchange: Memory, said: str) -> Item | None:
    """Find a name that the user keeps having to supply with one kind of request."""
    for name in _NAME.findall(said):
        term = text.terms(name)[-1]
        if text.is_function(term) or term in english.common_stems():
            continue
        if not _must_be_taught(ctx, exchange, term):
            continue
        for earlier, other in _said_before(ctx, exchange, {term}):
            shared = key_terms(said) & key_terms(other.text)
            if name in _NAME.findall(other.text) and len(shared) >= 4:
                words = min(_span(said, shared), _span(other.text, shared), key=len)
                if len(words) <= _LONGEST_REQUEST and not is_same(said, other.text):
                    quoted = f'"{words}", again and again'
                    return Item(
                        quoted,
                        (earlier, exchange),
                        cues=(name,),
                        importance=IMPORTANCE[Evidence.DETAIL],
                    )
    return None


def _must_be_taught(ctx: Context, exchange: Memory, term: str) -> bool:
    """Tell whether no fact has a name, and it is mostly the user who first brings it up."""
    mentions = _holding(ctx, exchange, {term})
    if any(each.layer > 1 for each in mentions):
        return False
    first = {each.conversation: each for each in sorted(mentions, key=position, reverse=True)}
    by_user = sum(term in key_terms(each.prompt) for each in first.values())
    return by_user > len(first) / 2


def _said_before(
    ctx: Context, exchange: Memory, terms: set[str]
) -> Iterator[tuple[Memory, Statement]]:
    """Yield the user's sentences in other conversations' exchanges that hold the rarest terms."""
    for each in _holding(ctx, exchange, terms):
        elsewhere = each.origin == "conversation" and each.conversation != exchange.conversation
        if elsewhere and each.layer == 1 and not each.stale and each.digested_by != "excluded":
            yield from ((each, statement) for statement in statements.find(each.prompt))


def _holding(ctx: Context, exchange: Memory, terms: set[str]) -> list[Memory]:
    counts = index.document_counts(ctx.db, terms)
    rarest = [[term] for term in islice(sorted(counts, key=counts.__getitem__), 2)]
    within = Filter((exchange.project,), until=exchange.created_at, current=True)
    seqs = Postings(ctx.db, within).matching(*rarest, limit=_COMPARED) if rarest else []
    return list(index.memories(ctx.db, seqs).values())


def is_same(one: str, other: str) -> bool:
    """Tell whether two sentences state one rule."""
    ours, theirs = key_terms(one), key_terms(other)
    alike = len(ours & theirs) >= _SAME_WORDS * len(ours | theirs)
    agree = bool(reversals.NEGATION.search(one)) == bool(reversals.NEGATION.search(other))
    numbers = re.findall(r"\d+", one) == re.findall(r"\d+", other)
    return alike and agree and numbers and not reversals.opposes(one, other)


def _span(sentence: str, terms: set[str]) -> str:
    """Return the part of a sentence from the first of the terms to the last."""
    words = sentence.split()
    holding = [at for at, word in enumerate(words) if key_terms(word) & terms]
    return " ".join(words[holding[0] : holding[-1] + 1]).rstrip(".,;)?")
