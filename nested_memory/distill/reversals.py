"""Tell, by its form alone, whether a sentence of the user's takes a rule back.

"Use bun instead of pnpm" does. "You used npm instead of pnpm" has the same words, and upholds it.
"""

import re

from nested_memory.distill import statements
from nested_memory.distill.statements import Evidence, Statement
from nested_memory.model import Memory
from nested_memory.text import english
from nested_memory.text.terms import key_terms

NEGATION = re.compile(r"\b(?:not|never|no longer|avoid|stop)\b|n't\b", re.IGNORECASE)

_THING = r"(?:the )?([\w.+#-]*\w)"
_NO_MORE_OF_IT = r"(?=[.,;:!]?$|[.,;:!] | (?:with|for|and|in|any ?more|altogether|entirely|now)\b)"
"""It is the thing itself that goes, and not "the Redis keys"."""
_GIVEN_UP = re.compile(
    r"(?:\b(?:instead of|rather than|no longer|(?:switch|mov|migrat)\w* (?:away )?from)|, not)"
    rf" (?:us\w+ )?{_THING}"
    r"|\b(?:(?:stop\w*|don't|never) us\w+|drop(?:ped|ping)?|ditch\w*|replac\w+)"
    rf" {_THING}{_NO_MORE_OF_IT}",
    re.IGNORECASE,
)
_DECIDES = re.compile(
    r"(?:^|[,;:] | - |\bso )"
    r"(?:(?:please|let's|we(?:'ll|'re|'ve)?|are|have|will|should|now|just|i want to|decided to) )*"
    r"(?:use|using|prefer|go(?:ing)? with|(?:switch|mov|migrat|drop|ditch|replac)\w*"
    r"|no longer|(?:stop\w*|don't|never) us\w+) ",
    re.IGNORECASE,
)
_CHOOSES = re.compile(
    r"\b(?:go(?:ing)? with|(?:switch|mov|migrat)\w* (?:over )?to) ([\w.+#-]*\w)", re.IGNORECASE
)
_FOUND_WANTING = re.compile(r"(?:^|[.,;:] )([\w.+#-]*\w) (?:is|was) (?:\w+ )?too \w", re.MULTILINE)
_PURPOSE = re.compile(r" for ([^,.;]+)")
_USE_FOR = re.compile(r"\buse (.{1,40}?) for (.+?)(?:[,;:]|\.?$| from now on)", re.IGNORECASE)
_HENCEFORTH = re.compile(r"\b(?:from now on|going forward)\b(?!.*\b(?:also|too)\b)", re.IGNORECASE)
_REPLY_OPENING = 300


def takes_back(statement: Statement, exchange: Memory, fact: str) -> bool:
    """Tell whether a sentence of this exchange decides against what a fact chose."""
    said, evidence = statement
    decides = evidence >= Evidence.RULE or _DECIDES.search(said)
    if not decides or statements.is_of_the_moment(said) or _serve_other_ends(said, fact):
        return False
    against = _given_up(said) | _displaced(said, exchange)
    return bool(against & _chosen(fact)) or _chooses_anew(said, fact)


def opposes(sentence: str, fact: str) -> bool:
    """Tell whether a sentence speaks against what a fact chose."""
    return bool(_given_up(sentence) & _chosen(fact))


def _chooses_anew(said: str, fact: str) -> bool:
    """Tell whether "from now on use X for Y" gives a new answer to a fact's "use W for Y"."""
    new, old = _USE_FOR.search(said), _USE_FOR.search(fact)
    if not (new and old and _HENCEFORTH.search(said)) or NEGATION.search(f"{said} {fact}"):
        return False
    return key_terms(new[2]) == key_terms(old[2]) and not key_terms(old[1]) <= key_terms(new[1])


def _displaced(said: str, exchange: Memory) -> set[str]:
    """Return what a choice such as "go with Drizzle" displaces, by the words around it."""
    if not (choice := _names(_CHOOSES.findall(said))):
        return set()
    opening = exchange.reply[:_REPLY_OPENING]
    replaced = _given_up(opening) if choice <= key_terms(opening) else set()
    return (_names(_FOUND_WANTING.findall(exchange.prompt)) | replaced) - choice


def _serve_other_ends(one: str, other: str) -> bool:
    ours, theirs = (key_terms(" ".join(_PURPOSE.findall(each))) for each in (one, other))
    return bool(ours and theirs) and not ours & theirs


def _chosen(fact: str) -> set[str]:
    return key_terms(NEGATION.split(fact)[0]) - _given_up(fact)


def _given_up(words: str) -> set[str]:
    return _names([found[1] or found[2] for found in _GIVEN_UP.finditer(words)])


def _names(words: list[str]) -> set[str]:
    return key_terms(" ".join(words)) - english.common_stems()
