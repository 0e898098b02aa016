"""Compare texts: whether they are the same, and whether one still holds another's value."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from nested_memory.text import languages, terms
from nested_memory.text.display import SENTENCE_END, plain_words, sentences
from nested_memory.text.terms import key_terms

_CHANGE = r"\b(?:now|from now on)\b|现在|現在"
_CHANGE_LENGTH = 30
_ONE_SUBJECT = 0.55
_PASTED = r"(?sm)```.*?(?:```|\Z)|\"\"\".*?(?:\"\"\"|\Z)|^(?:[>+#$]|\s{2}|//).*?$"
_LONGEST_TYPED = 2_000
_COLON = r":(?=\s)|："
_OWN_LIST = r"(?i)(?:\b(?:remember(?: this)?|rules?|from now on|note|also|btw)|记住|記住|\d|\")$"
"""What stands before the colon when the user's own words follow it."""
_NUMBER = r"\d+(?:[.,]\d+)*"


def wording(text: str) -> str:
    """Return the text without what duplicates may differ in: case, spacing and a full stop."""
    return " ".join(
        unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split()
    ).rstrip(".!。 ")


def compare(one: str, other: str) -> Literal["same", "differs", "unrelated"]:
    """Compare two statements. Only the same words in the same order are the same.

    Those that differ share most of their subject, and only a model or the user can say more.
    """
    has_same_signs = re.findall(_SIGNS, one) == re.findall(_SIGNS, other)
    if has_same_signs and plain_words(one) == plain_words(other):
        return "same"
    return "differs" if overlap(one, other) >= _ONE_SUBJECT else "unrelated"


def overlap(one: str, other: str) -> float:
    """Return the share of their subject's words that two texts have in common."""
    ours, theirs = subject(one), subject(other)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def subject(text: str) -> set[str]:
    """Return the terms that say what a text is about, without the numbers that may change."""
    return {each for each in _terms(text) if not each[0].isdigit()} - {_NEGATED}


def rare_words(text: str) -> set[str]:
    return subject(text) - languages.common_stems()


def shares_rare_word(one: str, other: str) -> bool:
    return bool(key_terms(one) & key_terms(other) - languages.common_stems())


def shares_subject(text: str, request: str) -> bool:
    """Tell whether a text has at least half of a request's rare words."""
    rare = rare_words(request)
    return 2 * len(rare & _terms(text)) >= len(rare) > 0


def is_negated(text: str) -> bool:
    return _NEGATED in _terms(text)


def without_pasted(prompt: str) -> str:
    """Return what the user typed themselves, as far as the form of a prompt tells.

    That leaves out code blocks, quoted and indented lines, the middle of a long prompt, and all
    after a sentence with a colon, as in "Summarize this issue:".
    """
    prompt = re.sub(_PASTED, "", prompt.replace("’", "'"))
    if len(prompt) > _LONGEST_TYPED:
        first, *rest = re.split(r"\n\s*\n", prompt.strip())
        prompt = "\n".join([first, *rest[-1:]])
    for colon in re.finditer(_COLON, prompt):
        if not re.search(_OWN_LIST, prompt[max(colon.start() - 30, 0) : colon.start()]):
            end = re.compile(SENTENCE_END).search(prompt, colon.end())
            return prompt[: end.start()] if end else prompt
    return prompt


def may_take_back(said: str, rule: str) -> bool:
    """Tell whether a sentence gives up a thing that the rule chose. A judge must decide."""
    chosen = key_terms(rule) - abandoned(rule)
    things = (key_terms(name) - languages.common_stems() for name in _abandoned_names(said))
    return any(each and each <= chosen for each in things)


def contradicts(one: str, other: str) -> bool:
    """Return whether two texts are the same but for a "now" and their last number."""
    if abs(len(one) - len(other)) > _CHANGE_LENGTH or not re.search(
        _CHANGE, f"{one} {other}".lower()
    ):
        return False
    ours, theirs = re.findall(_NUMBER, one), re.findall(_NUMBER, other)
    # An earlier number may say what the note is about, as in "worker 2 now has 8 threads".
    return ours[:-1] == theirs[:-1] and ours != theirs and _frame(one) == _frame(other)


def _frame(text: str) -> str:
    return "".join(re.sub(_NUMBER, "0", re.sub(_CHANGE, "", wording(text))).split())


# Tell by its words whether a text still holds a value that was corrected or forgotten.


_NEGATED = "_not"
_NEGATION = r"(?i)\b(?:not|no|never|cannot|without)\b|[不没別别]"
_CLAUSE_END = rf"{SENTENCE_END}|[;,；，、(]\s*(?!\d)|\s(?:and|but|also|[-–—])\s"
_SIGNS = r"(?<=\w)(?:\+\+|#)|(?<= )[<>](?==? )"
_NAME = r"`?(\w[\w.+#-]*)`?"
_PROPER_NAME = r"(?<=[\w,] )[A-Z]\w+"
_UNIT = r"(?:m|\w*second|sec|minute|min|hour|hr|day|week|month|year|\w*byte)s\b"
"""These count nothing, since a repeat may shorten them."""
_ABANDONED = rf"""(?ix)
    (?<![\w.+#-]) [.+#-]{{0,3}} {_NAME} \s (?:(?:is|are|was|were|has|have|been|got|now) \s)+
        (?:dropped|removed|replaced|retired|deprecated|abandoned|banned|gone|out\b|no\ longer)
    | \b(?:instead\ of | rather\ than | no\ more | (?:no\ longer|stopped|not|don't) \s us\w+
        | (?:dropp|ditch|replac|retir|abandon)(?:ed|es|ing) | away\ from | ,\ (?:not|never)
        | (?:switch|mov|migrat)\w+ \s (?:from|off)
        | (?:an)?statt | au\ lieu\ de | e[nm]\ (?:lugar|vez)\ de | вместо) \s (?:the\s)? {_NAME}
"""

_RESTATED, _RESTATED_WITH_NUMBER = 0.8, 0.6
"""The share of a statement's words that a restatement has. A number is evidence by itself."""
_CLOSE = 0.3
"""The least product of two shares: the subject's words in a sentence, and the sentence's in it."""
_MAX_STATEMENTS = 10
_OTHER_WORDS = 4
"""With this many words of its own, a note says something else, however it is punctuated."""


class Change:
    """The difference between what a memory said and what it says now: nothing, if forgotten."""

    def __init__(self, old: str, new: str | None) -> None:
        before, after = _terms(old), _terms(new or "")
        dropped: Set[str] = before - after
        added: Set[str] = after - before
        if _numbers(dropped) and _numbers(added):
            dropped, added = _numbers(dropped), _numbers(added)
        self._old, self._before = old, before
        self._old_value, self._new_value = _specific(dropped), _specific(added)
        self._names = _terms(" ".join(re.findall(_PROPER_NAME, old)))
        units = _terms(" ".join(re.findall(rf"\d ({_UNIT})", old)))  # They belong to the value.
        self._subject = before & after - units - {_NEGATED}
        self._replaces_value = bool(new and dropped)
        self._only_adds = new is not None and wording(old) in wording(new) and not dropped
        self._only_adds &= _NEGATED not in added

    def touches(self, said: str) -> bool:
        """Return whether the text has any word of the old memory."""
        return bool(self._before & _terms(said) - {_NEGATED})

    def outdated_notes(self, notes: Iterable[str]) -> set[str]:
        """Return which of the notes that the old memory was distilled from hold its value."""
        given = set() if self._only_adds else set(notes)
        literal = {each for each in given if self._old_value & _terms(each)}
        # A fact may have the value in other words, or in another language, than its notes.
        return literal or set(filter(self.touches, given)) or (given if len(given) == 1 else set())

    def is_repeated_in(self, said: str, *, related: bool = False) -> bool:
        """Return whether a text gives the old value, and not the new one.

        Less evidence is needed of a text that is known to be `related` to the old memory.
        """
        if self._only_adds or _most_of(self._new_value, _terms(said)):
            return False
        if self._replaces_value:
            return any(self._gives_old_value(each, related) for each in _passages(said))
        return any(
            _restates(passage, statement, related)
            for statement in self._statements()
            for passage in _passages(said)
        )

    def spares(self, fact: str, new: str) -> bool:
        """Return whether a fact comes from a clause of the old note that the new one still has."""
        words = _terms(fact)
        clause = max(re.split(_CLAUSE_END, self._old), key=lambda each: len(words & _terms(each)))
        kept = wording(clause) in map(wording, re.split(_CLAUSE_END, new))
        return kept and len(words & _terms(clause)) >= 2 and not words & self._old_value

    def _gives_old_value(self, passage: Set[str], related: bool) -> bool:
        numbers = _numbers(self._old_value) & passage if _numbers(self._new_value) else set()
        if not (numbers or _most_of(self._old_value, passage)):
            return False
        shared = len(self._subject & passage)
        if related and _NEGATED not in self._old_value and self._new_value:
            return shared > 0 or any(len(each) > 2 for each in numbers)
        if shared <= len(self._subject) / 2:
            return False
        if numbers:
            return any(self._counted(each) <= passage for each in numbers)
        if shared == len(self._subject) or self._old_value & self._names:
            return True
        # A long sentence has a plain word and half of a subject by chance.
        of_passage = len(self._before & passage) / len(passage)
        return of_passage * shared / len(self._subject) >= _CLOSE

    def _counted(self, number: str) -> Set[str]:
        """Return what a small number counts: "6 shards" is not repeated by "6 times"."""
        found = re.search(rf"(?<![\w.,]){re.escape(number)} (?!{_UNIT})([a-z]+s)\b", self._old)
        return _terms(found[1]) & self._subject if found and len(number) <= 2 else set()

    def _statements(self) -> list[frozenset[str]]:
        each_sentence = map(_terms, sentences(self._old))
        return [each for each in each_sentence if len(each) > 2][:_MAX_STATEMENTS] or [self._before]


def abandoned(said: str) -> set[str]:
    """Return the terms of what a text says was given up, as in "Prisma was dropped"."""
    names = _abandoned_names(said)
    return {term for name in names for term in _terms(name)} - languages.common_stems() - {_NEGATED}


def _abandoned_names(said: str) -> list[str]:
    return [name for match in re.finditer(_ABANDONED, said) for name in match.groups() if name]


def says_more(note: str, facts: Iterable[str]) -> bool:
    """Return whether a note says something that none of these facts does."""
    covered = {term for fact in facts for term in _terms(fact)} | {_NEGATED}
    clauses = (_terms(each) - {_NEGATED} for each in re.split(_CLAUSE_END, note))
    return len(_terms(note) - covered) >= _OTHER_WORDS or any(
        len(words - covered) >= 2 and len(words - covered) > len(words & covered)
        for words in clauses
    )


def _restates(passage: Set[str], statement: Set[str], related: bool) -> bool:
    shared, required = len(statement & passage), _required(statement)
    if related:
        return shared >= 2 and _most_of(required, passage)
    share = _RESTATED_WITH_NUMBER if _numbers(statement) else _RESTATED
    return shared >= max(2, share * len(statement)) and required <= passage


def _required(statement: Set[str]) -> Set[str]:
    return _numbers(statement) or _specific(statement - {_NEGATED})


def _most_of(wanted: Set[str], words: Set[str]) -> bool:
    return len(wanted & words) > len(wanted) / 2


def _numbers(words: Set[str]) -> Set[str]:
    return set(filter(terms.is_number, words))


def _specific(words: Set[str]) -> Set[str]:
    return words - languages.common_stems() or words


def _passages(said: str) -> Iterator[Set[str]]:
    """Yield the terms of each sentence, with those of the question before it if there is one."""
    for before, sentence in pairwise(["", *sentences(said)]):
        is_answer = before.rstrip().endswith(("?", "？"))
        yield _terms(sentence) | _terms(before) if is_answer else _terms(sentence)


@lru_cache(maxsize=2_000)
def _terms(said: str) -> frozenset[str]:
    """Return the content words, with one term for every kind of negation."""
    affirmed, negations = re.subn(_NEGATION, " ", re.sub(r"\b\w+n['’]t\b", "not", said))
    return frozenset(
        terms.key_terms(affirmed) - languages.LIGHT | ({_NEGATED} if negations else set())
    )


# Cut what was forgotten out of a text that also says other things.


FORGOTTEN_MARK = "[forgotten]"

_BREAK = r"((?:\n|^)(?:User|Script|Assistant): |(?<=[.!?;])[ \t]+|(?<=[。！？；])|\n)"
_QUOTED_WORDS = 4
_FEWEST_WORDS = 2
"""A shorter text is found in many that never copied it."""


class Quotations:
    """Finds a few words in a row from any of some texts, or the whole of a shorter one."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._runs: set[int] = set()
        for words in filter(None, (plain_words(each).split() for each in texts)):
            self._runs.update(_runs(words, min(len(words), _QUOTED_WORDS)))

    def occur_in(self, text: str) -> bool:
        words = plain_words(text).split()
        return any(not self._runs.isdisjoint(_runs(words, n + 1)) for n in range(_QUOTED_WORDS))


def _runs(words: Sequence[str], length: int) -> Iterator[int]:
    return map(hash, zip(*(words[n:] for n in range(length)), strict=False))


def cut_from_source(source: str, forgotten: Sequence[str]) -> str:
    """Cut what was distilled from this text: the sentences that say it, and its rare words.

    A model rewords, so a sentence need not match. With no word in common, as after a translation,
    there is no telling which part to cut, and all of it goes.
    """
    parts = re.split(_BREAK, source)
    kept = parts[::2]
    for text in forgotten:
        shared = key_terms(text) & key_terms(source)
        held = [len(shared & key_terms(each)) for each in kept]
        enough = min(max(held), max(2, len(shared) / 2))
        rare = shared - languages.common_stems()
        kept = [
            FORGOTTEN_MARK if each.strip() and n >= enough else _without_words(each, rare)
            for each, n in zip(kept, held, strict=True)
        ]
    parts[::2] = kept
    return "".join(parts)


def cut_from_copy(copy: str, forgotten: Sequence[str]) -> str:
    """Cut the forgotten texts where they stand word for word."""
    for text in forgotten:
        if len(key_terms(text)) >= _FEWEST_WORDS and wording(text) in wording(copy):
            words = text.rstrip(".!。 ").split()
            copy = re.sub(
                r"\s+".join(map(re.escape, words)), FORGOTTEN_MARK, copy, flags=re.IGNORECASE
            )
    return copy


def is_all_cut(text: str) -> bool:
    """Tell whether nothing is left of a text but its speakers and the marks."""
    return not re.search(r"\w", "".join(re.split(_BREAK, text)[::2]).replace(FORGOTTEN_MARK, ""))


def _without_words(sentence: str, rare: Set[str]) -> str:
    if not key_terms(sentence) & rare:
        return sentence
    return re.sub(
        r"\w+", lambda word: FORGOTTEN_MARK if key_terms(word[0]) & rare else word[0], sentence
    )


# Tell by its words whether a note that someone chose to write records a decision.


_IMPORTANT = 0.7
_LASTING_TAGS = frozenset({"decision", "preference", "rule", "convention", "fact"})
# The briefing's hook imports this module, so no pattern is compiled until it is used.
_DECISION = (
    r"(?i)\b(?:decided?|decision|chose|chosen|picked|agreed|settled on|went with|going with|opted"
    r"|adopted|switched|migrated|instead of|prefers?|always|never(?! mind)|must|do not use"
    r"|moved\b[^.]{0,40}\b(?:to|from)\b"
    r"|don't use|from now on|(?:is|are) now|no longer|(?:we|i)(?: will|'ll| now)? use|uses"
    r"|(?:rule|policy|convention|limit) is|root cause|remember)\b|^use\b"
    r"|决定|决策|选择|选用|采用|改用|改为|改成|约定|偏好|必须|禁止|不要|总是|一律|记住"
    r"|決定|採用|必ず|결정|선택|항상"
)
_QUESTION = r"(?:(?![.!] |[。！]).)*+(?<=[?？])\s*$"


def is_lasting(text: str, importance: float, tags: Collection[str]) -> bool:
    """Tell whether a note is marked as lasting, or reads like a decision."""
    marked = importance >= _IMPORTANT or not _LASTING_TAGS.isdisjoint(tags)
    return marked or (is_decision(text) and not is_question(text))


def is_decision(text: str) -> bool:
    """Tell whether the text has the words of a decision, a rule or a preference."""
    return bool(re.search(_DECISION, text))


def is_question(text: str) -> bool:
    return bool(re.match(_QUESTION, text))
