"""Distill a conversation with no model. Only strong evidence makes a fact, in the user's words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from enum import IntEnum
from itertools import chain, zip_longest
from typing import NamedTuple

from nested_memory.config import WEEKDAYS
from nested_memory.context import Context
from nested_memory.distill.batches import Batch, related_facts
from nested_memory.distill.checks import Item, Verdict
from nested_memory.memories import lifecycle
from nested_memory.model import USER_LABEL, Json, Memory
from nested_memory.search.recall import near_copies
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.backlog import Queue
from nested_memory.store.connection import Database
from nested_memory.text import comparing, dates, display, languages
from nested_memory.text.comparing import without_pasted, wording
from nested_memory.text.secrets import MARK
from nested_memory.text.terms import key_terms

# Find the sentences in which a short prompt states a rule outright. All else takes a judge.


_LONGEST_PROMPT = 400
_LONGEST_SENTENCE = 260


class Evidence(IntEnum):
    NONE = 0
    LIKELY = 1
    """It may be a rule. The user is asked, or says it again."""
    OUTRIGHT = 2
    """The user asked for it to be kept, or said that it always holds."""


class Statement(NamedTuple):
    text: str
    evidence: Evidence


def _any(*forms: str) -> re.Pattern[str]:
    return re.compile("|".join(forms), re.IGNORECASE)


_POINTER = r"(?:this|that|these|those|it|them)\b"
_PRACTICE = (
    r"(?:add|answer|ask|build|call|check|commit|delete|deploy|edit|force-push|format|import|include"
    r"|install|keep|log|merge|mock|modify|open|prefer|push|put|rebase|release|reply|run|skip|squash"
    r"|store|test|touch|update|use|write)"
)
_BEFALLS = (
    r"(?:get|got|see|saw|had|know|knew|said|told|meant|thought|understood|receive|reach|hit|lose"
    r"|lost|find|found|notice|miss|fail|crash|forget|forgot|seem|manage|time out|(?:end|wind) up"
    r"|run (?:into|out)|have (?:to|trouble|problems|issues))\b"
)
"""After "we always", these report a fault or the past, and no practice."""
_OUTRIGHT = _any(
    r"^(?:please )?remember(?: this)?(?:[:,]| that | (?:we|i) | (?:to )?(?:always|never) )",
    r"^(?:from now on|going forward|for future reference|as a (?:general )?rule)\b",
    r"\bfrom now on\W*$",
    r"^in (?:every|any|all(?: of)? (?:my|our)) (?:repo|project|session|conversation)",
    rf"^(?:in [^,:]{{1,30}},? )?(?:we|i) (?:always|never) (?!\w+ed\b|{_BEFALLS})",
    rf"^(?:please )*(?:always|never) {_PRACTICE} (?!{_POINTER})",
    r"^(?:请|請)?(?:记住|記住)[:：,，]|^(?:以后都|从现在起|今後は|앞으로는)|覚えておいて|기억해",
    r"^(?:merk dir|ab jetzt|recuerda que|a partir de ahora|désormais|запомни)\b",
)
_LIKELY = _any(
    rf"(?:^|[,:] )(?:please )*(?:don't|do not|no|avoid|stop|(?:only )?use) (?!{_POINTER})",
    r"\b(?:always|never|prefer|from now on|going forward|on purpose)\b",
    r"^we (?:chose|decided|agreed|use)\b",
)
_OF_THE_MOMENT = _any(
    r"\b(?:for now|right now|this time|this once|for this\b|today|tonight|this week|yet\b)",
    r"^(?!we (?:always|never) ).*\bhere\b",  # After "we always", it means this project.
    r"\b(?:please fix|fix (?:it|this|that))\W*$",
    r"^(?:please )?remember to .* (?:when|once) you(?:'re| are) (?:done|finished)",
    r"\bth(?:is|at|ese|ose) (?:one|branch|pr|change|commit|case|task|file|line|function|test|bug)",
    r"\b(?:the other|option \w\b|above|below|you (?:can|may) (?:just )?(?:skip|push|force|delete))",
    r"\b(?:go ahead|feel free|(?:ok|okay|fine) to|maybe|perhaps|i wonder|not sure)\b",
    r"^(?:can|could|would|will|should|shall|do|does|did|is|are|why|how|what|where) (?!not\b)",
    r"^(?:that|it|they|then|which|those|these)\b(?!'s why we)|^this (?:is|was|one)\b",
    rf"\?\W*$|？|:\s*$|{re.escape(MARK)}",
)
_FILLER = re.compile(
    r"^(?:[-*(]|\d+[.)]|no[,.:!]|(?:nope|yes|yeah|ok|okay|oh|hmm+|also|and|but|so|btw|actually)\b[,.:!]?"
    r"|\s)+",
    re.IGNORECASE,
)
_END = r"(?i)\b(?:until|till|through) (?:the |\w+day,? )?$"


def find_statements(prompt: str) -> Iterator[Statement]:
    """Yield each sentence that the user typed in an exchange, with the evidence that it lasts."""
    for typed in re.split(f"(?m)^{USER_LABEL}", prompt):
        if len(typed) <= _LONGEST_PROMPT and not typed.startswith(('Asked "', "Script: ")):
            prose = without_pasted(re.sub(r"^/\S*?remember\b", "remember:", typed))
            yield from _statements(re.sub(r"^/\S+", "", prose).strip())


def _statements(prose: str) -> Iterator[Statement]:
    """Yield a prompt's statements. A rule below or amid other prose may have been pasted."""
    texts = [_FILLER.sub("", each).strip() for each in display.sentences(prose)]
    found = [_evidence(each) for each in texts]
    other = [
        at
        for at, each in enumerate(texts)
        if not (found[at] or each.endswith(":") or len(each.split()) < 3)
    ]
    first_line = len(display.sentences(prose.partition("\n")[0]))
    for at, text in enumerate(texts):
        is_doubtful = bool(other) and other[0] < at and (at >= first_line or at < other[-1])
        text = text.removesuffix(")") if text.count(")") > text.count("(") else text
        if 0 < len(text) <= _LONGEST_SENTENCE:
            yield Statement(text, min(found[at], Evidence.LIKELY) if is_doubtful else found[at])


def is_of_the_moment(sentence: str) -> bool:
    """Tell whether a sentence asks, wonders, permits, or holds only for the task at hand."""
    return bool(_OF_THE_MOMENT.search(_unquoted(sentence)))


def _unquoted(sentence: str) -> str:
    return re.sub(r'"[^"]*"|`[^`]*`', "X", sentence)


def _evidence(sentence: str) -> Evidence:
    words, unquoted = key_terms(sentence), _unquoted(sentence)
    has_subject = words - languages.common_stems() - {"rememb", "prefer"} or len(words) >= 4
    if is_of_the_moment(sentence) or len(words) < 2 or not has_subject:
        return Evidence.NONE
    if _OUTRIGHT.search(unquoted):
        return Evidence.OUTRIGHT
    return Evidence.LIKELY if _LIKELY.search(unquoted) else Evidence.NONE


def _last_day(sentence: str, said: date) -> str:
    """Return the day that follows "until", in the year that puts it soonest after it was said."""
    for each in dates.mentions(sentence):
        if each.month and each.day and re.search(_END, sentence[: each.start]):
            year = each.year or said.year + ((each.month, each.day) < (said.month, said.day))
            with suppress(ValueError):
                return date(year, each.month, each.day).isoformat()
    for ahead, name in [
        (1, "tomorrow"),
        *((n, WEEKDAYS[(said.weekday() + n) % 7]) for n in range(7)),
    ]:
        if re.search(rf"(?i)\b(?:until|till|through) {name}\b", sentence):
            return (said + timedelta(days=ahead)).isoformat()
    return ""


# Make facts of the statements that have strong evidence.

_OUTRIGHT_IMPORTANCE, _REPEATED_IMPORTANCE = 0.8, 0.7
_NEARLY_THE_SAME = 0.8
_EVERYWHERE = re.compile(r"\bin (?:every|any|all(?: of)? my) (?:repo|project)", re.IGNORECASE)


def related(ctx: Context, inputs: Sequence[Memory], _: Queue) -> Iterator[Memory]:
    """Yield the facts that the inputs may repeat or take back. Rules need fewer than a model."""
    project = inputs[0].project
    if inputs[0].is_exchange:
        yield from related_facts(ctx, project, list(filter(_may_matter, inputs)))
    else:
        copies = (near_copies(ctx, note, layer=2) for note in inputs)
        yield from filter(None, chain.from_iterable(zip_longest(*copies)))


def _may_matter(exchange: Memory) -> bool:
    statements = find_statements(exchange.prompt)
    return any(evidence or comparing.abandoned(said) for said, evidence in statements)


def judge(ctx: Context, batch: Batch) -> Verdict:
    """Return the facts in a batch of exchanges. Every exchange passes."""
    verdict = Verdict()
    for exchange in batch.inputs:
        for statement in _unsaved_statements(ctx, exchange):
            if item := _fact(ctx, exchange, statement):
                _add(verdict, batch, item)
    return verdict


def follow_up(ctx: Context, batch: Batch) -> None:
    """Ask in review about what was merely likely, and about the facts that it may take back.

    Without a judge nothing is retired. Until the user answers, the later words go with the fact.
    """
    for exchange in batch.inputs:
        made = {fact.content: fact for fact in lineage.derived(ctx.db, exchange.id)}
        for said, evidence in _unsaved_statements(ctx, exchange):
            is_open = evidence == Evidence.LIKELY and said not in made
            if is_open and not _was_rejected(ctx, exchange, said):
                review.propose(ctx.db, "rule", exchange.id, exchange.created_at, text=said)
            later = made.get(said, exchange)
            for fact in [] if is_of_the_moment(said) else batch.known:
                is_earlier = fact.id != later.id and fact.created_at < exchange.created_at
                if (
                    is_earlier
                    and not fact.is_observation
                    and _may_take_back(Statement(said, evidence), fact)
                ):
                    at = exchange.created_at
                    review.propose(ctx.db, "conflict", fact.id, at, other_id=later.id, text=said)


def _unsaved_statements(ctx: Context, exchange: Memory) -> Iterator[Statement]:
    """Yield an exchange's statements, but for those that the agent has saved as rules."""
    saved = [each.quote for each in lineage.derived(ctx.db, exchange.id) if each.origin == "agent"]
    return (e for e in find_statements(exchange.prompt) if not any(e.text in its for its in saved))


def _may_take_back(statement: Statement, fact: Memory) -> bool:
    """Tell whether a sentence words the fact's rule differently, or gives up a thing in it."""
    differs = statement.evidence and comparing.compare(statement.text, fact.content) == "differs"
    return bool(differs) or comparing.may_take_back(statement.text, fact.content)


def _fact(ctx: Context, exchange: Memory, statement: Statement) -> Item | None:
    said, evidence = statement
    if evidence == Evidence.OUTRIGHT:
        return Item(
            said,
            (exchange,),
            importance=_OUTRIGHT_IMPORTANCE,
            scope="global" if _EVERYWHERE.search(said) else "project",
            quote=said,
            until=_last_day(said, exchange.created_at.astimezone().date()),
        )
    earlier = _said_before(ctx, exchange, said) if evidence else None
    if earlier and not _was_rejected(ctx, exchange, said):
        return Item(said, (earlier, exchange), importance=_REPEATED_IMPORTANCE)
    return None


def _was_rejected(ctx: Context, exchange: Memory, said: str) -> bool:
    rejected = review.rejected_rules(ctx.db, exchange.id)
    return any(comparing.overlap(said, each) >= _NEARLY_THE_SAME for each in rejected)


def _add(verdict: Verdict, batch: Batch, item: Item) -> None:
    if same := next(
        (each for each in batch.known if each.layer == 2 and _is_same(each.content, item.text)),
        None,
    ):
        verdict.confirmed.append((same, item.sources))
    elif not any(_is_same(each.text, item.text) for each in verdict.items):
        verdict.items.append(replace(item, origin="conversation"))


def _is_same(one: str, other: str) -> bool:
    return comparing.compare(one, other) == "same"


def _said_before(ctx: Context, exchange: Memory, said: str) -> Memory | None:
    """Return an exchange of another conversation in which the user typed the same sentence."""
    for each in lifecycle.containing(ctx.db, replace(exchange, content=said)):
        elsewhere = each.origin == "conversation" and each.conversation != exchange.conversation
        usable = each.layer == 1 and not each.stale and each.digested_by != "excluded"
        typed = (statement.text for statement in find_statements(each.prompt))
        is_earlier = elsewhere and each.created_at <= exchange.created_at
        if is_earlier and usable and any(_is_same(said, text) for text in typed):
            return each
    return None


def reconsider_guesses(db: Database) -> None:
    """Judge the facts that format 1 made from prompts by keyword, and ask about the likely ones."""
    for guess in memory_store.guesses(db):
        notes = [each for each in lineage.sources(db, guess.id) if each.prompt == guess.content]
        for said, evidence in find_statements(guess.content) if notes else ():
            if evidence == Evidence.OUTRIGHT and wording(said) == wording(guess.content):
                kept: Json = {"quote": said, "quote_found": True, "guess": False}
                lifecycle.assign(db, guess, importance=_OUTRIGHT_IMPORTANCE, **kept)
                lifecycle.mark_pending(db, [guess])
            elif evidence:
                review.propose(db, "rule", notes[0].id, notes[0].created_at, text=said)
