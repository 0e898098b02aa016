"""Find what the user keeps asking for. No single conversation shows that.

Code groups the sentences of short prompts by their words, and keeps the most typical one of each
group as an observation. A model, if there is one, then words it as a rule or drops it as chatter.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import chain, groupby, starmap
from operator import attrgetter
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.memories import authority, lifecycle, writing
from nested_memory.model import GLOBAL, Memory
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.text import languages, terms
from nested_memory.text.comparing import is_negated

FEWEST_CONVERSATIONS = 3
"""An observation needs so many. A model is also shown what was said in two."""
MOST_OBSERVED = 8
MOST_FOR_A_MODEL = 14

_CONVERSATIONS, _EXCHANGES = 60, 1_500
"""Only the latest are read, so a habit that has stopped drops out."""
_LONGEST_PROMPT, _LONGEST_QUOTE, _FEWEST_WORDS = 500, 160, 3
_EVERYDAY_WEIGHT = 0.4
_ALIKE, _NEARLY_THE_SAME = 0.45, 0.7
_ENOUGH_SUPPORT = 0.6
_INCUMBENT = 1.1
"""A quote stays until another is so much more typical, or its id would change every day."""
_SOURCES = 5
_CHORE = 5
"""A request that was the whole prompt in so many conversations is offered as a skill."""
_NEIGHBOUR = r"(?<![\w./])\.\./[\w-]++(?!\.\w)"
_STATEMENT = (
    r"(?i)(?!(?:if|when|once|make sure|ensure)\b)"
    r"(?:(?:\w+, ){0,2}(?:i|it|that|thanks?)\b|.*\b(?:is|are|was|were|been)\b)[^?]*$"
)
"""A sentence with this grammar may join a group, but is no request to quote for it."""
_STOP = r"(?i)(?:please )?(?:stop|no more|no need)\b"
_MILESTONES = ("commit", "push", "tag", "create", "merge", "publish", "release", "deploy")
"""The subcommands that can be a habit's moment."""


class Request(NamedTuple):
    """A sentence that the user typed."""

    text: str
    terms: frozenset[str]
    exchange: Memory
    is_whole_prompt: bool = False
    after: tuple[str, ...] = ()
    """The commands of the exchange before it."""


class Group(NamedTuple):
    """Requests that are alike: the closest of each conversation, oldest first."""

    quote: Request
    members: Sequence[Request]


def observe(ctx: Context, *, for_a_model: bool) -> None:
    """Bring the project's observations into line with its latest conversations."""
    db, scope = ctx.db, (ctx.project,)
    requests = list(_requests(ctx))
    habits = memory_store.habits(db, scope)
    observed = {each.content: each for each in habits if each.is_observation}
    judged = [each for each in habits if not each.is_observation]
    grouping = Grouping(requests)
    dismissed = memory_store.habits(db, scope, dismissed=True)
    settled = [*judged, *(each for each in dismissed if not _is_worth_asking_again(each, grouping))]
    rules = [*memory_store.rules(db, (*scope, GLOBAL)), *memory_store.pinned(db, (*scope, GLOBAL))]
    for habit in settled:
        grouping.set_aside(habit.quote or habit.content)
    for rule in rules:
        grouping.set_aside(rule.quote or rule.content, _NEARLY_THE_SAME)
    fewest, most = (2, MOST_FOR_A_MODEL) if for_a_model else (FEWEST_CONVERSATIONS, MOST_OBSERVED)
    groups = grouping.typical(fewest, most, incumbents=observed.keys())
    named = " ".join(each.quote or each.content for each in (*settled, *rules))
    groups += [each for each in _neighbours(requests) if each.quote.text not in named]
    with db.transaction():
        for habit in judged:
            if (times := grouping.count(habit.quote or habit.content)) > habit.times:
                lifecycle.assign(db, habit, times=times)
        for group in groups:
            times = max(len(group.members), grouping.count(group.quote.text))
            _store(ctx, group, times, observed.pop(group.quote.text, None), requests)
        for rule in (each for each in rules if each.has_authority and not each.before):
            if command := _command_before(rule, grouping.like(rule.quote or rule.content)):
                review.propose(db, "reminder", rule.id, ctx.now(), text=command)
        for gone in observed.values():
            if not gone.pinned:
                lifecycle.retire(db, gone, None)


def _is_worth_asking_again(habit: Memory, grouping: "Grouping") -> bool:
    """Tell whether a model took it for chatter, and its count has doubled since."""
    is_chatter = habit.is_observation and habit.reconciled and not habit.superseded_by
    return is_chatter and grouping.count(habit.content) >= 2 * habit.times


def _requests(ctx: Context) -> Iterator[Request]:
    """Yield the sentences of the short prompts in the latest conversations, oldest first."""
    latest = memory_store.newest(ctx.db, (ctx.project,), layer=1, limit=_EXCHANGES)
    conversations: dict[str, list[Memory]] = defaultdict(list)
    for each in latest:
        if each.conversation and not (each.stale or each.muted):
            conversations[each.conversation].insert(0, each)
    for exchanges in reversed(list(conversations.values())[:_CONVERSATIONS]):
        for earlier, exchange in zip([None, *exchanges], exchanges, strict=False):
            for sentences in authority.typed_sentences(exchange):
                prompt = " ".join(sentences)
                # A slash command is a skill already, and an answer belongs to its question.
                if len(prompt) <= _LONGEST_PROMPT and not prompt.startswith(("/", 'Asked "')):
                    after = earlier.commands if earlier else ()
                    yield from (
                        Request(each, _terms(each), exchange, each == prompt, after)
                        for each in sentences
                    )


def _terms(sentence: str) -> frozenset[str]:
    words = terms.terms_by_word(re.sub(r"https?://\S+", "", sentence))
    found = (term for word, its in words for term in (its if terms.is_cjk(word) else its[-1:]))
    meaningful = (each for each in found if len(each) > 1 and not terms.is_function(each))
    return frozenset(each for each in meaningful if not each[0].isdigit()) - languages.LIGHT


class Grouping:
    """Compares requests by the weight of the words that they share. Each joins one group."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._requests = requests
        self._taken: set[int] = set()
        self._said: set[str] = set()
        self._with: dict[str, list[int]] = defaultdict(list)
        for at, request in enumerate(requests):
            for term in request.terms:
                self._with[term].append(at)
        # To a programmer, these two are subjects.
        self._everyday = languages.common_stems() - {"test", "build"} | _bare_answers(requests)
        self._weights = {term: self._weigh(term) for term in self._with}
        self._totals = [self._total(each.terms) for each in requests]

    def like(self, text: str) -> list[Request]:
        return [self._requests[at] for at in self._like(text, _terms(text))]

    def count(self, text: str) -> int:
        """Count the conversations that have a request like this text."""
        return len({each.exchange.conversation for each in self.like(text)})

    def set_aside(self, text: str, least: float = _ALIKE) -> None:
        """Keep the requests that are like a text out of any group."""
        self._taken.update(at for at, how in self._like(text, _terms(text)).items() if how >= least)

    def typical(self, fewest: int, most: int, incumbents: Iterable[str] = ()) -> list[Group]:
        """Return the largest groups that span the `fewest` conversations."""
        favoured = set(incumbents)
        quotable = {at: each for at, each in enumerate(self._requests) if _is_quotable(each.text)}
        alike = {at: self._like(each.text, each.terms) for at, each in quotable.items()}
        alike = {at: its for at, its in alike.items() if not self._is_denied(quotable[at], its)}
        groups: list[Group] = []
        while len(groups) < most:
            # Among equals, the latest is the user's current wording.
            scores = (
                (
                    self._score(at, alike[at], fewest)
                    * _INCUMBENT ** (quotable[at].text in favoured),
                    at,
                )
                for at in alike.keys() - self._taken
            )
            score, best = max(scores, default=(0, 0))
            if not score:
                break
            groups.append(
                Group(quotable[best], [self._requests[e] for e in self._closest(alike[best])])
            )
            self._taken.update(alike[best])
            self._said |= quotable[best].terms
        return groups

    def _score(self, at: int, alike: dict[int, float], fewest: int) -> float:
        """Score a sentence as a group's quote: how typical it is, and how much of it recurs."""
        own, closest = self._requests[at].terms, self._closest(alike)
        support = sum(alike[each] for each in closest) - 1
        if len(closest) < fewest or support < _ENOUGH_SUPPORT * (fewest - 1):
            return 0
        counts = Counter(term for each in closest for term in own & self._requests[each].terms)
        core = {term for term, count in counts.items() if count >= max(2, len(closest) / 3)}
        says_more = core - self._said - self._everyday
        has_number = bool(re.search(r"\d", self._requests[at].text))  # It belongs to one occasion.
        return float(support * len(core) / (len(own) + 5 * has_number) ** 0.4) if says_more else 0

    def _is_denied(self, request: Request, alike: dict[int, float]) -> bool:
        """Tell whether the user has also said the opposite, or last said to stop."""
        nearly = (self._requests[at] for at, how in alike.items() if how >= _NEARLY_THE_SAME)
        stops = [bool(re.match(_STOP, self._requests[at].text)) for at in sorted(alike)]
        if stops and stops[-1] and 2 * sum(stops) <= len(stops):
            return True
        return any(is_negated(each.text) != is_negated(request.text) for each in nearly)

    def _like(self, text: str, own: frozenset[str]) -> dict[int, float]:
        """Return how alike each request is to a sentence, from `_ALIKE` to 1."""
        rare = own - self._everyday
        total, found = self._total(own), {}
        for at in {at for term in rare for at in self._with.get(term, ())}:
            shared = own & self._requests[at].terms
            likeness = 2 * self._total(shared) / (total + self._totals[at])
            # Questions on one subject share words by chance, and any two sentences may share one.
            is_weak = len(shared) == 1 or text.endswith(("?", "？"))
            if likeness >= (_NEARLY_THE_SAME if is_weak else _ALIKE):
                found[at] = likeness
        return found

    def _closest(self, alike: dict[int, float]) -> list[int]:
        free = sorted(alike.keys() - self._taken)
        conversations = groupby(free, key=lambda at: self._requests[at].exchange.conversation)
        return [max(its, key=alike.__getitem__) for _, its in conversations]

    def _weigh(self, term: str) -> float:
        """Weigh a word less if it is an everyday one, or one that this user types all the time."""
        spread = len({self._requests[at].exchange.conversation for at in self._with.get(term, ())})
        # A word that was typed once belongs to that day's task.
        is_light = term in self._everyday or spread < 2
        return float((_EVERYDAY_WEIGHT if is_light else 1) / max(spread, 1) ** 0.25)

    def _total(self, words: Iterable[str]) -> float:
        return sum(self._weights.get(each, _EVERYDAY_WEIGHT) for each in words)


def _bare_answers(requests: Sequence[Request]) -> set[str]:
    """Return the words that the user often types alone, such as "merged". They name no subject."""
    alone = {
        (term, each.exchange.conversation)
        for each in requests
        if re.fullmatch(r"(?:\w+, )?\w+[.!]*", each.text) and len(each.terms) == 1
        for term in each.terms
    }
    return {term for term, count in Counter(term for term, _ in alone).items() if count > 1}


def _is_quotable(sentence: str) -> bool:
    has_words = len(sentence.split()) >= _FEWEST_WORDS or len(_terms(sentence)) >= _FEWEST_WORDS
    is_short = len(sentence) <= _LONGEST_QUOTE and "://" not in sentence
    return has_words and is_short and not re.match(_STATEMENT, sentence)


def _neighbours(requests: Sequence[Request]) -> Iterator[Group]:
    """Yield each folder beside the checkout that the user had to name more than once."""
    naming: dict[str, dict[str, Request]] = defaultdict(dict)
    for request in requests:
        for path in re.findall(_NEIGHBOUR, request.text):
            naming[path][request.exchange.conversation] = request
    for path, said in naming.items():
        members = list(said.values())
        if len(members) > 1:
            yield Group(members[-1]._replace(text=path), members)


def _store(
    ctx: Context, group: Group, times: int, stored: Memory | None, requests: Sequence[Request]
) -> None:
    db, quote = ctx.db, group.quote
    before = _moment(group, requests)
    if stored and not stored.stale:
        stored = lifecycle.assign(db, stored, times=times, before=before)
    else:
        habit = Memory(
            content=quote.text,
            created_at=max(each.exchange.created_at for each in group.members),
            layer=3,
            project=ctx.project,
            origin="conversation",
            times=times,
            before=before,
            reconciled=False,
            digested_at=ctx.now(),
            digested_by="excluded",
        )
        sources = [each.exchange.id for each in (quote, *group.members[-_SOURCES:])]
        if stored:
            lifecycle.retire(db, stored, None)
        stored = writing.write(db, habit, sources=dict.fromkeys(sources)).memory
    if times >= FEWEST_CONVERSATIONS and " " in quote.text:
        review.propose(db, "habit", stored.id, stored.created_at)
    if sum(map(attrgetter("is_whole_prompt"), group.members)) >= _CHORE:
        review.propose(db, "skill", stored.id, stored.created_at)


def _moment(group: Group, requests: Sequence[Request]) -> tuple[str, ...]:
    """Return the command that most of the requests followed, if it seldom comes before others."""
    ours = Counter(command for each in group.members for command in each.after)
    others = [each for each in requests if each not in group.members]
    usual = Counter(command for each in others for command in each.after)
    shares = {
        command: count / len(group.members) - 2 * usual[command] / (len(others) or 1)
        for command, count in ours.items()
        if command.endswith(_MILESTONES) and count >= FEWEST_CONVERSATIONS
    }
    return tuple(each for each, share in Counter(shares).most_common(1) if share >= 0.5)


def _command_before(rule: Memory, said: Sequence[Request]) -> str:
    """Return the command after which the user said a rule: twice, or once if the rule names it."""
    counts = Counter(e for each in said for e in each.after if e.endswith(_MILESTONES))
    named = terms.key_terms(rule.content)
    for command, count in counts.most_common():
        if 2 * count >= len(said) and (count > 1 or terms.key_terms(command.split()[-1]) & named):
            return command
    return ""


# Whether it works: in how many conversations the user had to say a rule, before and since.


class Repetition(NamedTuple):
    memory: Memory
    learned_at: datetime
    said_at: list[datetime]
    """Once for each conversation."""


def repetitions(ctx: Context) -> Iterator[Repetition]:
    """Yield each rule and habit, with the conversations behind it and the latest that repeat it."""
    db, scope = ctx.db, ctx.scope()
    grouping = cache(lambda project: Grouping(list(_requests(replace(ctx, project=project)))))
    pinned = (each for each in memory_store.pinned(db, scope) if each.has_authority)
    found = (*pinned, *memory_store.rules(db, scope), *memory_store.habits(db, scope))
    for memory in {each.id: each for each in found if not each.muted}.values():
        versions = {each: lineage.sources(db, each.id) for each in lineage.versions(db, memory)}
        versions[memory] = lineage.sources(db, memory.id)
        alike = grouping(memory.project or ctx.project).like(memory.quote or memory.content)
        exchanges = [*chain(*versions.values()), *(each.exchange for each in alike)]
        latest_first = sorted(exchanges, key=memory_store.position, reverse=True)
        first_said = {
            each.conversation: each.created_at for each in latest_first if each.is_exchange
        }
        learned_at = min(starmap(_learned_at, versions.items()))
        yield Repetition(memory, learned_at, sorted(first_said.values()))


def _learned_at(memory: Memory, sources: Sequence[Memory]) -> datetime:
    """Return when a memory was made. Its own date is that of its evidence."""
    distilled = [memory] if memory.is_observation else sources
    return min(filter(None, (each.digested_at for each in distilled)), default=memory.created_at)
