"""A batch: the memories that one request shows to a model, and how they are picked."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path

from nested_memory.config import WEEKDAYS
from nested_memory.context import Context
from nested_memory.memories import lifecycle
from nested_memory.model import (
    APPROVED_PLAN,
    GLOBAL,
    REPLY_LABEL,
    TOP_LAYER,
    USER_LABEL,
    Json,
    Memory,
    iso,
)
from nested_memory.providers.base import Request
from nested_memory.search.recall import similar
from nested_memory.store import backlog, conversations, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.backlog import Queue, Refused
from nested_memory.store.connection import Database
from nested_memory.text import display, terms
from nested_memory.text.comparing import wording
from nested_memory.text.display import is_date_only, shorten, shown_day, trimmed

KNOWN_LENGTH = 2_000
"""A known memory is there to be recognised, and its opening is enough for that."""

_PROMPT_LENGTH, _REPLY_LENGTH, _PROMPTS_READ = 1_200, 600, 20
_ANSWERED_LENGTH, _BARE_ANSWER = 2_000, 40
_ALSO_LENGTH, _FILES_SHOWN = 200, 5
_PROMPTS = Path(__file__).with_name("prompts")
_WEEKDAY = re.compile("|".join((*WEEKDAYS, "周", "星期", "曜")), re.IGNORECASE)
_TASKS = {
    (1, 2): "facts",
    (2, 2): "reconcile",
    (2, 3): "procedures",
    (3, 3): "habits",
    (3, 4): "profile",
}


@dataclass(frozen=True)
class Batch:
    from_layer: int
    to_layer: int
    inputs: Sequence[Memory]
    """In the order of time."""
    known: Sequence[Memory] = ()
    problems: Mapping[str, str] = field(default_factory=dict)
    """In a second request: what was wrong with the first reply, by the input's id."""
    confirmed_at: Mapping[str, datetime] = field(default_factory=dict)
    """The time of each known memory's newest evidence, by its id."""
    refused: Mapping[str, Sequence[Refused]] = field(default_factory=dict)
    """In a second request: the memories of the first reply that failed, by the input's id."""
    stored: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """In a second request: the texts of those that passed."""
    preferences: Sequence[Memory] = ()
    """For a profile: the facts that say what the user wants."""
    earlier: Sequence[Memory] = ()
    """For a conversation that is read in parts: the exchange before the first input."""
    entry: Sequence[Memory] = ()
    """For such a conversation: its entry in the journal so far."""
    exchanges: Mapping[str, Sequence[Memory]] = field(default_factory=dict)
    """For habits: the exchanges in which each input was said, by its id."""

    @property
    def reconciles(self) -> bool:
        return self.from_layer == self.to_layer == 2

    @property
    def judges_habits(self) -> bool:
        return self.from_layer == self.to_layer == 3

    @property
    def is_conversation(self) -> bool:
        return any(each.is_exchange for each in self.inputs[:1])

    @cached_property
    def labelled_inputs(self) -> dict[str, Memory]:
        return {f"i{n}": memory for n, memory in enumerate(self.inputs, 1)}

    @cached_property
    def labelled_known(self) -> dict[str, Memory]:
        return {f"k{n}": memory for n, memory in enumerate(self.known, 1)}

    @cached_property
    def labelled_preferences(self) -> dict[str, Memory]:
        return {f"p{n}": memory for n, memory in enumerate(self.preferences, 1)}

    @cached_property
    def prompt(self) -> str:
        task = (
            "conversation" if self.is_conversation else _TASKS.get((self.from_layer, self.to_layer))
        )
        parts = [task, "reply", "repair" if self.problems else None]
        return "\n".join((_PROMPTS / f"{name}.txt").read_text("utf-8") for name in parts if name)

    @cached_property
    def _last_with_todos(self) -> Memory | None:
        return next((each for each in reversed(self.inputs) if each.todos), None)

    def time_of(self, memory: Memory) -> datetime:
        return self.confirmed_at.get(memory.id, memory.created_at)

    def request(self) -> Request:
        from nested_memory.distill.reply import schema  # It imports pydantic.

        document = {
            "from_layer": self.from_layer,
            "to_layer": self.to_layer,
            **self._setting(),
            "inputs": [self._input(*each) for each in self.labelled_inputs.items()],
            "known": [self._known(*each) for each in self.labelled_known.items()],
        }
        if shown := [self._known(*each) for each in self.labelled_preferences.items()]:
            document["preferences"] = shown
        return Request(self.prompt, document, schema(), strong=self.to_layer > 2)

    def _setting(self) -> Json:
        last = self.inputs[-1]
        setting = {
            "project": last.project or "none",
            "branch": last.branch,
            "earlier": "".join(_reply(each, in_full=True) for each in self.earlier),
            "journal": "".join(each.content for each in self.entry),
        }
        shown = self.is_conversation or self.judges_habits
        return {name: value for name, value in setting.items() if shown and value}

    def _input(self, label: str, memory: Memory) -> Json:
        optional = {
            # Models are poor at calendars, and "next Monday" cannot be dated without this.
            "weekday": _WEEKDAY.search(memory.content)
            and WEEKDAYS[shown_day(memory.created_at).weekday()],
            "importance": memory.importance > 0.5 and memory.importance,
            "tags": list(memory.tags),
            "files": memory.is_exchange and list(memory.files[:_FILES_SHOWN]),
            "commands": list(memory.commands),
            "made": list(memory.made),
            "todos": list(memory.todos) if memory is self._last_with_todos else [],
            "times": self.judges_habits and memory.times,
            "after": self.judges_habits and list(memory.before),
            "also": [_short_prompt(each) for each in self.exchanges.get(memory.id, ())],
            "problem": self.problems.get(memory.id),
            "refused": [each._asdict() for each in self.refused.get(memory.id, ())],
            "stored": list(self.stored.get(memory.id, ())),
        }
        following = self.inputs[self.inputs.index(memory) + 1 :][:1]
        text = abridged(memory, is_answered=all(map(_is_bare_answer, following)))
        shown = {"id": label, "at": _local(self.time_of(memory)), "text": text}
        return shown | {name: value for name, value in optional.items() if value}

    def _known(self, label: str, memory: Memory) -> Json:
        at = self.time_of(memory)
        return {"id": label, "at": _local(at), "text": shorten(memory.content, KNOWN_LENGTH)}


def abridged(memory: Memory, *, is_answered: bool = False) -> str:
    """Return an input as the model sees it. What lasts is mostly in the user's words.

    More of the reply is shown if it `is_answered` in a word or two, as by "OK" or "the second",
    or is the last.
    """
    if not memory.is_exchange or len(memory.content) <= _PROMPT_LENGTH:
        return memory.content
    prompts = re.split(f"\n(?={USER_LABEL})", memory.prompt) if memory.prompt else []
    reply = [REPLY_LABEL + _reply(memory, in_full=is_answered)] if memory.reply else []
    return "\n".join(
        [*(trimmed(each, _PROMPT_LENGTH) for each in prompts[-_PROMPTS_READ:]), *reply]
    )


def _local(when: datetime) -> str:
    """Return a time as the user's clock showed it, since "today" in their words goes by that."""
    is_utc = is_date_only(when) or not when.astimezone().utcoffset()
    return iso(when) if is_utc else when.astimezone().isoformat(timespec="seconds")


def _reply(exchange: Memory, *, in_full: bool) -> str:
    """Shorten a reply. A plan gives its reasons first, and other replies end with their point."""
    if exchange.reply.startswith(APPROVED_PLAN):
        return shorten(exchange.reply, _ANSWERED_LENGTH)
    return trimmed(exchange.reply, _ANSWERED_LENGTH if in_full else _REPLY_LENGTH)


def _is_bare_answer(exchange: Memory) -> bool:
    return exchange.is_exchange and len(exchange.prompt) <= _BARE_ANSWER


def _short_prompt(exchange: Memory) -> str:
    return trimmed(exchange.typed, _ALSO_LENGTH)


BYTES_PER_TOKEN = 3.5


MAX_INPUTS = {1: 50, 2: 100, 3: 50}
"""By the layer that a job reads. A procedure needs many facts in view at once."""
MAX_INPUT_CHARS = 24_000
"""A longer memory goes alone."""
MAX_KNOWN = 150
"""Three for each note of a full batch."""
MAX_KNOWN_CHARS = 24_000

_SHRINKING, _SHRINKS = 0.6, 8
_TOKENS_PER_BATCH = 3_000
"""The prompt and the known memories."""
_TOKENS_PER_CONVERSATION = 3_000
"""The prompt, the known facts and the reply."""
_TOKENS_PER_NOTE = 70
"""The JSON around a note, in the request and in the reply."""


Related = Callable[[Context, Sequence[Memory], Queue], Iterable[Memory]]
"""Finds the stored memories that a judge needs beside the inputs, the most needed first."""


def next_batch(
    ctx: Context, project: str, queue: Queue, first: Memory | None, tokens: float, related: Related
) -> Batch | None:
    """Return the inputs that wait for a second request, or else the next, if there are any.

    A batch is one conversation, by default the next in turn, or else holds no exchange. It shrinks
    until its request has at most so many tokens, or holds one input and nothing else.
    """
    for share in (*(_SHRINKING**times for times in range(_SHRINKS)), 0):
        batch = _batch(ctx, project, queue, first, share, related)
        if not batch or tokens == math.inf or expected_tokens(batch.request()) <= tokens:
            break
    return batch


def expected_tokens(request: Request) -> int:
    return round(len((request.system + request.message).encode()) / BYTES_PER_TOKEN)


def _batch(
    ctx: Context, project: str, queue: Queue, first: Memory | None, share: float, related: Related
) -> Batch | None:
    """Return the next batch, with this share of the usual room."""
    with ctx.db.snapshot():
        repairs = backlog.repairs(ctx.db, project, queue)
        limit = MAX_INPUTS[queue.to_layer - 1]
        if repairs:
            waiting = [each.memory for each in repairs[: repairs[0].batch_size]]
        else:
            waiting = [first] if first else backlog.first(ctx.db, project, queue, limit)
        if not waiting:
            return None
        inputs = [each for each in waiting if _thread(each) == _thread(waiting[0])]
        if not inputs[0].is_exchange:
            inputs = _fitting(inputs, share * MAX_INPUT_CHARS)[: math.ceil(share * limit) or 1]
        else:
            inputs = (
                inputs
                if repairs
                else backlog.of_conversation(ctx.db, inputs[0], queue, _MAX_EXCHANGES)
            )
            inputs = _abridged_to(inputs, share * MAX_CONVERSATION_CHARS)
        known = _known(ctx, inputs, queue, share, related) if share else []
        repairs = [each for each in repairs if each.memory in inputs]
        now = ctx.now()
        misdated = [each for each in inputs if each.created_at > now]
        return Batch(
            queue.from_layer,
            queue.to_layer,
            inputs,
            known,
            problems={each.memory.id: each.problem for each in repairs},
            confirmed_at={e.id: lineage.as_of(ctx.db, e, now)[0] for e in (*known, *misdated)},
            refused={each.memory.id: each.refused for each in repairs},
            stored={each.memory.id: _stored(ctx.db, each.memory, queue) for each in repairs},
            preferences=_preferences(ctx, project) if share and queue.to_layer == TOP_LAYER else (),
            earlier=_earlier(ctx.db, inputs[0]) if share else (),
            entry=[
                e
                for e in conversations.entries(ctx.db, inputs[0].conversation)[-1:]
                if e.current and not e.stale
            ],
            exchanges={e.id: lineage.sources(ctx.db, e.id) for e in inputs if e.is_observation},
        )


def _earlier(db: Database, first: Memory) -> list[Memory]:
    whole = conversations.exchanges(db, first.conversation) if first.is_exchange else []
    before = [each for each in whole if memory_store.position(each) < memory_store.position(first)]
    return [each for each in before[-1:] if not each.stale]


def _thread(memory: Memory) -> str | None:
    return memory.conversation if memory.is_exchange else None


def fallback_facts(db: Database, note: Memory) -> list[Memory]:
    """Return the word-for-word facts that were made of a note while there was no model."""
    if note.digested_by != "offline":
        return []
    return [
        fact
        for fact in lineage.derived(db, note.id)
        if fact.layer == 2 and fact.current and not fact.pinned
        if not lineage.is_firsthand(db, fact.id)
        if fact.origin == "conversation" or wording(fact.content) == wording(note.content)
    ]


def estimate_tokens(characters: int, notes: int) -> int:
    """Estimate the cost of distilling notes into L2, if the reply repeats half of their text."""
    batches = math.ceil(max(notes / MAX_INPUTS[1], characters / MAX_INPUT_CHARS))
    text = round(1.5 * characters / BYTES_PER_TOKEN)
    return text + notes * _TOKENS_PER_NOTE + batches * _TOKENS_PER_BATCH


def estimate_conversation_tokens(characters: int) -> int:
    """Estimate the cost of distilling one conversation, of which little comes back as facts."""
    requests = math.ceil(characters / MAX_CONVERSATION_CHARS)
    return round(characters / BYTES_PER_TOKEN) + requests * _TOKENS_PER_CONVERSATION


def _known(
    ctx: Context, inputs: Sequence[Memory], queue: Queue, share: float, related: Related
) -> list[Memory]:
    # A model that saw a stale memory or a fallback fact would confirm it, and not write it anew.
    hidden = {each.id for each in inputs}
    hidden |= {fact.id for note in inputs for fact in fallback_facts(ctx.db, note)}
    is_talk = inputs[0].is_exchange or queue is Queue.HABITS
    room = _CONVERSATION_KNOWN_CHARS if is_talk else MAX_KNOWN_CHARS
    shown = {
        each.id: each
        for each in related(ctx, inputs, queue)
        if inputs[0].is_exchange or not each.is_observation
        if each.id not in hidden and not (each.stale or each.guess or each.origin == "commands")
        if not (each.pinned and each.layer > 2 and lifecycle.cause(ctx.db, each))
    }
    best = _fitting(list(shown.values())[:MAX_KNOWN], share * room, counted=KNOWN_LENGTH)
    return sorted(best, key=memory_store.position)


def _stored(db: Database, memory: Memory, queue: Queue) -> list[str]:
    """Return the texts that earlier replies made of an input."""
    return [
        each.content
        for each in lineage.derived(db, memory.id)
        if each.layer == queue.to_layer and each.current and not each.stale
        if each not in fallback_facts(db, memory)
    ]


def _fitting(memories: Iterable[Memory], room: float, counted: float = math.inf) -> list[Memory]:
    """Return as many of the first memories as fit, and at least one."""
    taken: list[Memory] = []
    for memory in memories:
        room -= min(len(memory.content), counted)
        if taken and room < 0:
            break
        taken.append(memory)
    return taken


# Pick one conversation's exchanges as a batch, with the facts to show beside them.


MAX_CONVERSATION_CHARS = 40_000
"""A longer conversation is read in parts."""
_CONVERSATION_KNOWN_CHARS = 4_500
"""With the prompt, this is the fixed cost of a conversation."""

_MAX_EXCHANGES = 100
_ALIKE_PER_EXCHANGE = 4
_LEADING_FACTS, _LEADING_RULES = 8, 20


def _abridged_to(exchanges: Iterable[Memory], room: float) -> list[Memory]:
    taken: list[Memory] = []
    for each in exchanges:
        if (room := room - len(abridged(each))) < 0 and taken:
            break
        taken.append(each)
    return taken


def related_facts(ctx: Context, project: str, exchanges: Sequence[Memory]) -> Iterator[Memory]:
    """Yield the facts most like what was said, then the leading ones, global facts included."""
    scope = tuple(dict.fromkeys((project, GLOBAL)))
    matches = [
        similar(ctx, said, project=name, layer=2, limit=_ALIKE_PER_EXCHANGE)
        for said in (each.prompt[:1_000] or abridged(each) for each in exchanges)
        for name in scope
    ]
    # A nudge seldom has the words of the rule that it repeats.
    yield from islice(_rules_and_habits(ctx, project), _LEADING_RULES)
    yield from filter(None, chain.from_iterable(zip_longest(*matches)))
    yield from islice(memory_store.most_important(ctx.db, scope, 2), _LEADING_FACTS)


def _rules_and_habits(ctx: Context, project: str) -> Iterator[Memory]:
    scope = (project, GLOBAL)
    found = [*memory_store.rules(ctx.db, scope), *memory_store.habits(ctx.db, scope)]
    return iter(sorted(found, key=lambda each: (each.is_observation, -each.times)))


# Find the stored memories that a batch may repeat, outdate or draw on.


MAX_PREFERENCES = 20

_CANDIDATES = 12
_SHORTEST_SUBJECT = 3
_MATCHES = 5
_MAX_SENTENCES = 6
"""A note of up to so many sentences may hold a fact in each."""
_NEWEST = 20
_WEAK = 0.7
"""A match with less than this share of the best one's coverage is not worth its tokens."""
_CLOSE = 0.6
"""From this coverage on, a fact that the model did not see is worth another request."""
_NUMBER = re.compile(r"(?<![\w.-])\d[\d.,]*[a-z]{0,3}\b")
_NEARLY_BEST = 0.9
_FACTS_READ = 2_000
_PREFERENCE = re.compile(
    r"\b(?:prefer\w*|(?:dis)?likes?|hates?|wants?|values|insists?|always|never|bevorzug\w+|préf[eè]r\w+"
    r"|prefier\w+|предпочит\w+)\b|喜欢|偏好|希望|好む|好み|선호",
    re.IGNORECASE,
)


def related_for_a_model(ctx: Context, inputs: Sequence[Memory], queue: Queue) -> Iterator[Memory]:
    if inputs[0].is_exchange:
        return related_facts(ctx, inputs[0].project, inputs)
    if queue is Queue.HABITS:
        return _rules_and_habits(ctx, inputs[0].project)
    return _related(ctx, inputs, queue.to_layer)


def _related(ctx: Context, inputs: Sequence[Memory], layer: int) -> Iterator[Memory]:
    """Yield the best match of each statement in the inputs, then each one's second best, and so on.

    The newest memories follow, since a decision may be overturned in words that it does not share.
    """
    project = inputs[0].project
    statements = chain.from_iterable(_statements(each.content) for each in inputs)
    matches = [_matches(ctx, each, project, layer) for each in dict.fromkeys(statements)]
    yield from filter(None, chain.from_iterable(zip_longest(*matches)))
    yield from memory_store.newest(ctx.db, (project,), layer=layer, limit=_NEWEST)


def has_unseen_match(
    ctx: Context, fact: Memory, seen: Collection[str], new: Collection[str]
) -> bool:
    """Return whether one of the older facts closest to a new one was missing from the request."""
    matches = _matches(ctx, fact.content, fact.project, fact.layer, excluded=new)
    subject = _without_value(fact.content)
    scores = {m.id: _coverage(subject, m.content) for m in matches if not (m.stale or m.guess)}
    threshold = max(_CLOSE, _NEARLY_BEST * max(scores.values(), default=0))
    return any(score >= threshold and each not in seen for each, score in scores.items())


def _preferences(ctx: Context, project: str) -> list[Memory]:
    """Return the facts that say what the user wants, the pinned and important ones first."""
    facts = memory_store.newest(ctx.db, (project, GLOBAL), layer=2, limit=_FACTS_READ)
    wanted = [
        fact
        for fact in facts
        if not (fact.stale or fact.guess)
        if _PREFERENCE.search(" ".join((fact.content, *fact.tags)))
    ]
    wanted.sort(key=lambda fact: (fact.pinned, fact.importance), reverse=True)
    return wanted[:MAX_PREFERENCES]


def _statements(text: str) -> list[str]:
    sentences = display.sentences(text)
    return [text, *sentences] if 1 < len(sentences) <= _MAX_SENTENCES else [text]


def _matches(
    ctx: Context, text: str, project: str, layer: int, excluded: Collection[str] = ()
) -> list[Memory]:
    """Return the memories closest to the text's subject, and the closest to its whole wording."""
    text = trimmed(text, KNOWN_LENGTH)
    subject = _without_value(text)
    found = similar(ctx, subject, project=project, layer=layer, limit=_CANDIDATES)
    scores = {
        each: _coverage(subject, " ".join((each.content[:KNOWN_LENGTH], *each.cues)))
        for each in found
    }
    ranked = sorted(
        (m for m in found if m.id not in excluded), key=scores.__getitem__, reverse=True
    )
    strong = [each for each in ranked if scores[each] >= _WEAK * scores[ranked[0]]]
    whole = similar(ctx, text, project=project, layer=layer, limit=1) if subject != text else found
    alike = [each for each in whole[:1] if each.id not in excluded]
    return list(dict.fromkeys([*strong[:2], *alike, *strong[2:]]))[:_MATCHES]


def _without_value(text: str) -> str:
    """Return the text without what a change most likely changed: its numbers, or its last word.

    The new value is not in the outdated fact, and would draw a search to others that have it.
    """
    if _NUMBER.search(text):
        return _NUMBER.sub(" ", text)
    words = [each for each in terms.words(text) if terms.key_terms(each)]
    return " ".join(words[:-1]) if len(words) > _SHORTEST_SUBJECT else text


def _coverage(text: str, other: str) -> float:
    """Return the share of the text's content words, and pairs of them, that the other has."""
    ours = _features(text[:KNOWN_LENGTH])
    return len(ours & _features(other)) / (len(ours) or 1)


@lru_cache(maxsize=2_000)
def _features(text: str) -> frozenset[str | tuple[str, str]]:
    """Return the text's stems, cut so that "timeout" meets "times out", and their pairs.

    A subject is mostly a phrase, so pairs tell it from the same words elsewhere.
    """
    stems = [each for each in terms.terms(text) if not terms.is_function(each)]
    return frozenset((*stems, *(each[:4] for each in stems), *pairwise(stems)))
