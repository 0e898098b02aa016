"""Distill a conversation with no model. Only strong evidence makes a fact, in the user's words."""

import re
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Literal, NamedTuple

from nested_memory.context import Context
from nested_memory.distill.batches import Batch
from nested_memory.distill.checks import Item, Verdict
from nested_memory.memories import lifecycle
from nested_memory.model import USER_LABEL, Json, Memory
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import comparing, display, languages
from nested_memory.text.comparing import without_pasted, wording
from nested_memory.text.secrets import MARK
from nested_memory.text.terms import key_terms

# Find, by their form alone, the sentences in which a user says something that lasts.
#
# Under 3% of what people type lasts, and words such as "always" mostly specify the task at hand. So
# a sentence needs a sign that it reaches beyond the task, and none that ties it to the moment.


_LONGEST_PROMPT = 1_000
_LONGEST_SENTENCE = 260


class Evidence(IntEnum):
    NONE = 0
    LIKELY = 1
    """It may be a rule. The user is asked, or says it again."""
    DETAIL = 2
    """It lasts, but matters only when its subject comes up."""
    RULE = 3
    EXPLICIT = 4
    """The user asked for it to be kept, or said that it always holds."""


class Statement(NamedTuple):
    text: str
    evidence: Evidence


def _any(*forms: str) -> re.Pattern[str]:
    return re.compile("|".join(forms), re.IGNORECASE)


_CLAUSE = r"(?:^|[,;:(] ?| - |\b(?:and|but) )(?:please )*"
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
_FORMS = {
    Evidence.EXPLICIT: _any(
        rf"{_CLAUSE}remember\b(?! (?:when|how|what|the time|now|if|whether)\b)"
        r"(?! the \w+ (?:we|i|you|from)\b)",
        r"\b(?:from now on|going forward|for future reference|as a (?:general )?rule)\b",
        r"\bin (?:every|any|all(?: of)? (?:my|our)) (?:repo|project|session|conversation)",
        rf"\b(?:we|i) (?:always|never) (?!\w+ed\b|{_BEFALLS})",
        rf"^(?:please )*(?:always|never) {_PRACTICE} (?!{_POINTER})",
        r"^(?:请|請)?(?:记住|記住)|以后都|从现在起|今後は|覚えておいて|앞으로는|기억해",
        r"^(?:merk dir|ab jetzt|recuerda que|a partir de ahora|désormais|запомни)\b",
    ),
    Evidence.RULE: _any(
        r"\b(?:we|let's|please|should)\b.*\b(?:use|using|write|keep)\b.*\b"
        r"(?:everywhere|wherever)",
        r"\b(?:whenever|every time|any ?time) you\b",
        r"\bany\b.{1,40}\byou (?:notice|see|find|touch)\b",
        r"^(?:i (?:generally |usually |strongly )?)?prefer (?!the\b|option\b|if\b|\d)",
        rf"^(?:please )*(?:don't|do not) (?!{_POINTER}|worry|forget)\w[^,;]*"
        r"(?:,| -| because| since) (?:it|they) (?:break|mess|cost|corrupt|confuse)",
        r"^(?:our|the team's) (?:rule|policy|convention|standard|practice) is\b",
        r"^(?:this|the|our) (?:project|repo|repository|codebase|product) is an? ",
    ),
    Evidence.DETAIL: _any(
        r"\bwe\b.*\b(?:on purpose|deliberately|intentionally|by design)\b",
        r"\bwe (?:explicitly (?:cho|decid|use|pick)|use \S+ explicitly)|\bthat's why we\b",
        r"^my (?:\w+ )?(?:name|user(?:name)?|handle|login|time ?zone) is\b",
    ),
    Evidence.LIKELY: _any(
        rf"^(?:please )*(?:don't|do not|avoid|stop \w+ing|use|only use|keep in mind) "
        rf"(?!{_POINTER})",
        r"^we (?:only |don't |do not )?(?:use|run|deploy|keep|support|allow|commit)\b",
        r"^we (?:chose|decided|agreed|settled)\b|^i (?:don't|do not) (?:want|like)\b",
        r"\b(?:should be|is) (?:the |our )?source of truth\b",
        r"^(?:make sure|be sure) (?:to|you)\b|\b(?:must|should) (?:always|never)\b",
    ),
}
_OF_THE_MOMENT = _any(
    r"\b(?:for now|right now|this time|this once|for this\b|for today|today|tonight|yet\b)",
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
_REMINDER = re.compile(r"(?:please )?remember (?:also )?(?:to|you)(?: \S+){1,5}", re.IGNORECASE)
"""Beside a request, a few such words may be about that request alone."""
_ALWAYS = re.compile(r"\b(?:always|never)\b", re.IGNORECASE)
_FILLER = re.compile(
    r"^(?:[-*(]|\d+[.)]|(?:no|nope|yes|yeah|ok|okay|oh|hmm+|also|and|but|so|btw|actually)\b[,.:!]?"
    r"|\s)+",
    re.IGNORECASE,
)
_NOT_TYPED_PROSE = re.compile(r'Asked "|Script: ')
_ANSWER = re.compile(rf"^{USER_LABEL}", re.MULTILINE)


def find_statements(prompt: str) -> Iterator[Statement]:
    """Yield each sentence that the user typed in an exchange, with the evidence that it lasts."""
    for typed in _ANSWER.split(prompt):
        if len(typed) > _LONGEST_PROMPT or _NOT_TYPED_PROSE.match(typed):
            continue
        prose = without_pasted(re.sub(r"^/\S*?(remember)\b|^/\S+", r"\1", typed)).replace("’", "'")
        sentences = display.sentences(prose)
        for sentence in sentences:
            text = _FILLER.sub("", sentence).strip()
            if text.count(")") > text.count("("):
                text = text.removesuffix(")")
            if 0 < len(text) <= _LONGEST_SENTENCE:
                evidence = _evidence(text)
                aside = len(sentences) > 1 or sentence.lower().startswith(("and ", "also "))
                if aside and _REMINDER.fullmatch(text) and not _ALWAYS.search(text):
                    evidence = min(evidence, Evidence.DETAIL)
                yield Statement(text, evidence)


def is_of_the_moment(sentence: str) -> bool:
    """Tell whether a sentence asks, wonders, permits, or holds only for the task at hand."""
    return bool(_OF_THE_MOMENT.search(_unquoted(sentence)))


def _unquoted(sentence: str) -> str:
    return re.sub(r'"[^"]*"|`[^`]*`', "X", sentence)


def _evidence(sentence: str) -> Evidence:
    unquoted = _unquoted(sentence)
    if is_of_the_moment(sentence) or len(key_terms(sentence)) < 2:
        return Evidence.NONE
    found = next(
        (level for level, forms in _FORMS.items() if forms.search(unquoted)), Evidence.NONE
    )
    has_subject = key_terms(sentence) - languages.common_stems() - {"rememb", "prefer"}
    return found if has_subject or len(key_terms(sentence)) >= 4 else Evidence.NONE


# Make facts of the statements that have strong evidence.

IMPORTANCE = {Evidence.EXPLICIT: 0.8, Evidence.RULE: 0.7, Evidence.DETAIL: 0.5}
_NEARLY_THE_SAME = 0.8
_EVERYWHERE = re.compile(r"\bin (?:every|any|all(?: of)? my) (?:repo|project)", re.IGNORECASE)


def judge(ctx: Context, batch: Batch) -> Verdict:
    """Return the facts in a batch of exchanges. Every exchange passes."""
    verdict = Verdict()
    for exchange in batch.inputs:
        for statement in find_statements(exchange.prompt):
            if item := _fact(ctx, exchange, statement):
                _add(verdict, batch, item)
    return verdict


def follow_up(ctx: Context, batch: Batch) -> None:
    """Ask in review about what was merely likely, and about the facts that it may take back.

    Without a judge nothing is retired. Until the user answers, the later words go with the fact.
    """
    for exchange in batch.inputs:
        made = {fact.content: fact for fact in lineage.derived(ctx.db, exchange.id)}
        for said, evidence in find_statements(exchange.prompt):
            is_open = evidence == Evidence.LIKELY and said not in made
            if is_open and not _was_rejected(ctx, exchange, said):
                review.propose(ctx.db, "rule", exchange.id, exchange.created_at, text=said)
            later = made.get(said, exchange)
            for fact in [] if is_of_the_moment(said) else batch.known:
                is_earlier = fact.id != later.id and fact.created_at < exchange.created_at
                if is_earlier and _may_take_back(Statement(said, evidence), fact):
                    at = exchange.created_at
                    review.propose(ctx.db, "conflict", fact.id, at, other_id=later.id, text=said)


def _may_take_back(statement: Statement, fact: Memory) -> bool:
    """Tell whether a sentence words the fact's rule differently, or gives up a thing in it."""
    differs = statement.evidence and comparing.compare(statement.text, fact.content) == "differs"
    chosen = key_terms(fact.content) - comparing.abandoned(fact.content)
    return bool(differs or comparing.abandoned(statement.text) & chosen)


def _fact(ctx: Context, exchange: Memory, statement: Statement) -> Item | None:
    said, evidence = statement
    if evidence >= Evidence.DETAIL:
        scope: Literal["global", "project"] = "global" if _EVERYWHERE.search(said) else "project"
        quote = said if evidence == Evidence.EXPLICIT else ""
        return Item(said, (exchange,), importance=IMPORTANCE[evidence], scope=scope, quote=quote)
    earlier = evidence and _said_before(ctx, exchange, said)
    if earlier and not _was_rejected(ctx, exchange, said):
        return Item(said, (earlier, exchange), importance=IMPORTANCE[Evidence.RULE])
    return None


def _was_rejected(ctx: Context, exchange: Memory, said: str) -> bool:
    rejected = review.rejected_rules(ctx.db, exchange.id)
    return any(comparing.overlap(said, each) >= _NEARLY_THE_SAME for each in rejected)


def _add(verdict: Verdict, batch: Batch, item: Item) -> None:
    if same := next((each for each in batch.known if _is_same(each.content, item.text)), None):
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
            if evidence >= Evidence.DETAIL and wording(said) == wording(guess.content):
                quote = said if evidence == Evidence.EXPLICIT else ""
                kept: Json = {"quote": quote, "quote_found": bool(quote), "guess": False}
                lifecycle.assign(db, guess, importance=IMPORTANCE[evidence], **kept)
                lifecycle.mark_pending(db, [guess])
            elif evidence:
                review.propose(db, "rule", notes[0].id, notes[0].created_at, text=said)
