"""Find, by their form alone, the sentences in which a user says something that lasts.

Under 3% of what people type lasts, and words such as "always" mostly specify the task at hand. So
a sentence needs a sign that it reaches beyond the task, and none that ties it to the moment.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from nested_memory.model import USER_LABEL
from nested_memory.text import english
from nested_memory.text.comparing import without_pasted
from nested_memory.text.redaction import MARK
from nested_memory.text.terms import key_terms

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
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？])|\n")
_NOT_TYPED_PROSE = re.compile(r'Asked "|Script: ')
_ANSWER = re.compile(rf"^{USER_LABEL}", re.MULTILINE)


def find(prompt: str) -> Iterator[Statement]:
    """Yield each sentence that the user typed in an exchange, with the evidence that it lasts."""
    for typed in _ANSWER.split(prompt):
        if len(typed) > _LONGEST_PROMPT or _NOT_TYPED_PROSE.match(typed):
            continue
        prose = without_pasted(re.sub(r"^/\S*?(remember)\b|^/\S+", r"\1", typed)).replace("’", "'")
        sentences = _SENTENCE_END.split(prose.strip())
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
    has_subject = key_terms(sentence) - english.common_stems() - {"rememb", "prefer"}
    return found if has_subject or len(key_terms(sentence)) >= 4 else Evidence.NONE
