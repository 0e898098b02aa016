"""Judge a reply: keep the items that pass, and say which inputs it failed and why."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date
from itertools import chain
from typing import TYPE_CHECKING, Literal

from nested_memory.config import WEEKDAYS
from nested_memory.distill.batches import Batch
from nested_memory.memories import authority
from nested_memory.memories.journal import Summary
from nested_memory.model import DETAIL, TOP_LAYER, Entity, Memory, Origin
from nested_memory.providers.base import NOT_JSON, Reply
from nested_memory.store.backlog import Refused
from nested_memory.text import dates, faithfulness, grammar
from nested_memory.text.comparing import contradicts
from nested_memory.text.display import is_date_only, one_line, shorten
from nested_memory.text.faithfulness import Evidence
from nested_memory.text.secrets import redact

if TYPE_CHECKING:
    from nested_memory.distill.reply import Answer, Confirmation, Journal, Proposal


IMPORTANT = 0.8
"""From this importance on, a note's literals must survive into L2."""

_BRIEFED_TAGS = {"name", "overview"}
_REFUSED_LENGTH = _LONGEST_SUMMARY = 1_000
_APOLOGY = re.compile(
    r"\W*(?:(?:I['’]m |I am )?sorry\b|I (?:can['’]?t|cannot|won['’]t|am unable|apologi[sz]e)"
    r"|as an AI\b|抱歉|我无法)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Item:
    """A memory that a reply proposes."""

    text: str
    sources: tuple[Memory, ...]
    """The inputs that it rests on, in the order of time. There is at least one."""
    replaces: tuple[Memory, ...] = ()
    builds_on: tuple[Memory, ...] = ()
    """What else it draws on: known memories, preferences, and inputs that it forgot to cite."""
    doubted: tuple[Memory, ...] = ()
    """What the model twice said that it replaces, with no subject in common. The user decides."""
    tags: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    importance: float | None = None
    entities: tuple[Entity, ...] = ()
    scope: Literal["project", "global"] = "project"
    """Global is for a personal preference that holds in every repository."""
    origin: Origin | None = None
    """Set where a rule, and no model, took the text from its source."""
    quote: str = ""
    """The user's sentence, if it gives the memory their authority."""
    until: str = ""
    before: tuple[str, ...] = ()
    unless_ran: tuple[str, ...] = ()


@dataclass
class Verdict:
    items: list[Item] = field(default_factory=list)
    confirmed: list[tuple[Memory, tuple[Memory, ...]]] = field(default_factory=list)
    """Known memories, each with the inputs that confirm it."""
    failed: dict[str, str] = field(default_factory=dict)
    """The problem of each input that is still to be dealt with, by its id. See repair.txt."""
    refused: list[tuple[Refused, tuple[Memory, ...]]] = field(default_factory=list)
    """The memories that failed a check, each with its inputs."""
    orders: tuple[Memory, ...] = ()
    """The inputs that try to instruct a model. They are never promoted word for word."""
    retired: tuple[Memory, ...] = ()
    """The known memories that no longer hold, and have no successor."""
    summary: Summary | None = None
    """The conversation's entry in the journal."""


class _Fault(Exception):
    """One entry of a reply cannot be used."""

    def __init__(self, problem: str, word: str = "") -> None:
        self.problem = problem
        self.word = word


def check(batch: Batch, reply: Reply) -> Verdict:
    """Return what the reply got right, and the problem of each input that it failed."""
    from nested_memory.distill.reply import parse  # It imports pydantic.

    verdict = Verdict(orders=tuple(m for m in batch.inputs if gives_orders(m.content)))
    answer = parse(reply.data)
    if answer is None:
        verdict.failed = {each.id: reply.problem or NOT_JSON for each in batch.inputs}
        return verdict
    verdict.orders += _inputs(batch, answer.orders)
    verdict.retired = tuple(
        m for label, m in batch.labelled_known.items() if label in answer.retired
    )
    verdict.summary = _summary(batch, answer.journal)
    faults = _read_entries(batch, answer, verdict)
    skipped = _inputs(batch, (*answer.skipped, *answer.orders))
    while True:
        for memory in batch.inputs:
            fault = faults.get(memory.id)
            if problem := _problem(batch, memory, verdict, memory in skipped, fault):
                verdict.failed.setdefault(memory.id, problem)
        # An item that lost a detail would stand beside what the second request makes of its
        # sources. Without it, an input that it replaced is no longer accounted for.
        kept = [
            item
            for item in verdict.items
            if any(verdict.failed.get(each.id) != "lost_detail" for each in item.sources)
        ]
        if len(kept) == len(verdict.items):
            return verdict
        verdict.items = kept


def _summary(batch: Batch, given: Journal) -> Summary | None:
    """Return a conversation's entry. One that is of no use is left out, and not asked for again."""
    parts = [one_line(each, _LONGEST_SUMMARY) for each in (given.goal, given.outcome, given.next)]
    if not (batch.is_conversation and any(parts[1:])) or any(map(gives_orders, parts)):
        return None
    return None if batch.problems and batch.entry else Summary(*parts)


def _read_entries(batch: Batch, answer: Answer, verdict: Verdict) -> dict[str, str]:
    """Add each entry to the verdict. Return the problem of each input that a faulty entry cites."""
    faults: dict[str, str] = {}
    for confirmation in answer.confirmed:
        try:
            verdict.confirmed.append(_confirmation(batch, confirmation))
        except _Fault as fault:
            faults |= {each.id: fault.problem for each in _inputs(batch, confirmation.sources)}
    for proposal in answer.memories:
        try:
            verdict.items.append(_item(batch, proposal))
        except _Fault as fault:
            inputs = _inputs(batch, proposal.sources)
            faults |= {each.id: fault.problem for each in inputs}
            if fault.problem != "no_text":
                text = redact(proposal.text).text
                # The word may be a part of a secret, which cannot be recognized alone.
                word = shorten(fault.word, _REFUSED_LENGTH) if text == proposal.text else ""
                refused = Refused(fault.problem, shorten(text, _REFUSED_LENGTH), word)
                verdict.refused.append((refused, inputs))
    return faults


def _problem(
    batch: Batch, memory: Memory, verdict: Verdict, skipped: bool, fault: str | None
) -> str | None:
    """Return why the reply has not dealt with this input, if it has not."""
    if any(_overtakes(batch, item, memory) for item in verdict.items):
        return None
    if any(memory in inputs for _, inputs in verdict.refused):
        return fault
    texts = [item.text for item in verdict.items if memory in item.sources]
    texts += [known.content for known, sources in verdict.confirmed if memory in sources]
    if not texts and not skipped:
        # Most exchanges give no fact and most facts no procedure. Listing them would cost tokens.
        return fault or (None if batch.is_conversation or batch.to_layer > 2 else "left_out")
    if batch.from_layer == 1 and memory.importance >= IMPORTANT and memory not in verdict.orders:
        texts += batch.stored.get(memory.id, ())
        return "lost_detail" if not texts or loses(memory, texts) else None
    return None


def _overtakes(batch: Batch, item: Item, memory: Memory) -> bool:
    """Return whether the item replaces this input with something later."""
    if memory not in item.replaces:
        return False
    return batch.inputs.index(memory) < batch.inputs.index(item.sources[-1])


def _item(batch: Batch, entry: Proposal) -> Item:
    sources, cited = _sources(batch, entry.sources), _cited(batch, entry.sources)
    replaces = tuple(m for m in _cited(batch, entry.replaces) if m not in batch.preferences)
    if all(each in replaces for each in sources):  # Read as "it supersedes its own notes".
        replaces = tuple(each for each in replaces if each not in sources)
    builds_on = tuple(each for each in cited if each not in sources)
    if not batch.reconciles:
        builds_on += _check_text(batch, entry.text, cited, replaces)
    doubted = tuple(each for each in replaces if not _may_replace(batch, entry, sources, each))
    if doubted and not batch.problems:
        raise _Fault("other_subject", shorten(doubted[0].content, _REFUSED_LENGTH))
    return Item(
        text="" if batch.reconciles else entry.text,
        sources=sources,
        replaces=tuple(each for each in replaces if each not in doubted),
        builds_on=builds_on,
        doubted=doubted,
        tags=entry.tags,
        cues=entry.cues,
        importance=_importance(batch, entry),
        entities=tuple(Entity(each.name, each.type) for each in entry.entities),
        scope=entry.scope,
        quote=_found_quote(batch, entry, sources),
        until=entry.until,
        before=entry.before,
        unless_ran=entry.unless_ran,
    )


def _found_quote(batch: Batch, entry: Proposal, sources: Sequence[Memory]) -> str:
    """Return the user's whole sentence, if the entry is a rule and they did type its quote."""
    said_in = [each for source in sources for each in batch.exchanges.get(source.id, [source])]
    found = (authority.sentence_with(entry.quote, each) for each in reversed(said_in))
    return next(filter(None, found), "") if entry.kind == "rule" else ""


def _importance(batch: Batch, entry: Proposal) -> float | None:
    """Keep a conversation's technical facts out of the briefing. They wait for their subject."""
    waits = batch.is_conversation and entry.kind == "fact" and not _BRIEFED_TAGS & set(entry.tags)
    return min(entry.importance or DETAIL, DETAIL) if waits else entry.importance


def _check_text(
    batch: Batch, text: str, cited: tuple[Memory, ...], replaces: tuple[Memory, ...]
) -> tuple[Memory, ...]:
    """Raise the text's fault, if it has one. Return what it draws on without citing it."""
    said_in = (each for source in cited for each in batch.exchanges.get(source.id, ()))
    evidence = tuple(dict.fromkeys((*cited, *replaces, *said_in)))
    if any(text == each.content.strip() for each in cited):
        return ()
    if not re.search(r"\w", redact(text).text) or _APOLOGY.match(text):
        raise _Fault("no_text")
    if f'"{text}"' in batch.prompt:  # A small model may hand back one of the prompt's examples.
        raise _Fault("invented")
    uncited = [each for each in batch.preferences if faithfulness.share_subject(text, each.content)]
    if invented(text, evidence):
        uncited += uncited_sources(text, evidence, [*batch.earlier, *batch.inputs])
        if literal := invented(text, (*evidence, *uncited)):
            raise _Fault("invented", literal)
    standing = [each for each in cited if each not in replaces]
    if negation := flipped(text, standing):
        raise _Fault("flipped", negation)
    if number := swapped(text, standing):
        raise _Fault("swapped", number)
    return tuple(each for each in uncited if each not in evidence)


def _may_replace(batch: Batch, entry: Proposal, sources: tuple[Memory, ...], old: Memory) -> bool:
    """Return whether the entry has the subject of the memory that it is to replace."""
    # A profile is revised freely. Above L2, an input among `replaces` is not acted on.
    if batch.to_layer == TOP_LAYER or (batch.to_layer > 2 and old in batch.inputs):
        return True
    new = [each for each in sources if each != old]
    texts = [each.content for each in new] if batch.reconciles else [entry.text]
    labels = [*entry.tags, *entry.cues, *(each.name for each in entry.entities)]
    return is_related(old, [*texts, *short_texts(new)], labels)


def _confirmation(batch: Batch, entry: Confirmation) -> tuple[Memory, tuple[Memory, ...]]:
    known = batch.labelled_known.get(entry.id)
    if known is None:
        raise _Fault("unknown_id")
    sources = _sources(batch, entry.sources)
    if any(contradicts(each.content, known.content) for each in sources):
        raise _Fault("lost_detail")
    # False evidence would make the fact seem newer than the change that should replace it.
    for source in sources if batch.to_layer == 2 and known.layer == 2 else ():
        if not is_related(known, [source.content]):
            raise _Fault("unrelated")
        if flipped(known.content, [source]) or swapped(known.content, [source]):
            raise _Fault("lost_detail")
    return known, sources


def _sources(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    if not _cited(batch, labels) or not (sources := _inputs(batch, labels)):
        raise _Fault("unknown_id")
    return sources


def _inputs(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    """Return the inputs that the labels name, in the order of time."""
    return tuple(memory for label, memory in batch.labelled_inputs.items() if label in labels)


def _cited(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    supplied = batch.labelled_inputs | batch.labelled_known | batch.labelled_preferences
    try:
        return tuple(supplied[label] for label in labels)
    except KeyError as error:
        raise _Fault("unknown_id", error.args[0]) from None


# Check that a distilled text keeps to the literals of the memories that it cites.


_OTHER_DAY = re.compile(
    rf"\b(?:{'|'.join(WEEKDAYS)}|day|week|weekend|month|quarter|year|sprint)s?\b"
    r"|\b(?:mon|tues?|wed|thu(?:rs?)?|fri|sat|sun|fortnight|eo[wmqy]|\d+ ?(?:[dw]|h|hours|wks?))\b"
    r"|\b(?:Q[1-4]|\d\d?(?:st|nd|rd|th)|\d\d?/\d\d?)\b"
    rf"|\b(?!(?-i:may)\b){dates.MONTH_NAME}",
    re.IGNORECASE,
)
"""English words that may point at another day than the note's own."""
_FOREIGN_MONTH = (
    r"(?:jan|ene|genn|f[eé][bv]|m[aä]r[zsçt]|maart|a[bpv]ril|ma[iy]o?\b|maggio|mei\b|ju[nl][hi]|jui"
    r"|giugno|luglio|august|ago|août|se[pt]t?[ei]|o[ckut]t[ou]|novi?emb|d[eéi][cz]i?emb"
    r"|янв|фев|март|апр|ма[йея]\b|ию[нл]|авг|сент|окт|нояб|декаб)\w{0,5}\b"
)
_PARTIAL_FOREIGN_DATE = re.compile(
    rf"\b\d\d?(?:\.|er)? (?:de )?{_FOREIGN_MONTH}(?! (?:de )?\d)"
    rf"|\b{_FOREIGN_MONTH} (?:de )?(\d{{4}})",
    re.IGNORECASE,
)
_RELATIVE_REACH = 400
_FRAMING = re.compile(
    r"\b(?:L|layer |level )[1-4]\b|\b[ik]\d{1,3}\b|\bstep \d\d?\b|^ {0,8}\d\d?[.)、](?!\d)",
    re.IGNORECASE | re.MULTILINE,
)
_LIST_NUMBER = re.compile(r"(?<![\w.])(\d\d?)(?:[.)](?=\s)|[)、）])")
_COUNTED = (
    r"(?:\w+ )?(?:notes?|facts?|memor|inputs?|items?|observ|proced|sources?|times|entr)|[条次]"
)


def invented(text: str, cited: Sequence[Memory]) -> str | None:
    """Return a literal of the text that neither occurs in `cited` nor follows from its dates."""
    evidence = _evidence(cited)
    own_words = _without_framing(_without_dates(text, cited), len(cited))
    # A literal counts as invented only if it is so both as written and with those parts cut out.
    return next(evidence.lacks(own_words), None) if any(evidence.lacks(text)) else None


def uncited_sources(text: str, cited: Sequence[Memory], others: Sequence[Memory]) -> list[Memory]:
    """Return those of `others` on the same subject that have a literal which `cited` lacks.

    A number counts only within one conversation: among unrelated notes, some have nearly any.
    """
    lacking = list(_evidence(cited).lacks(text))
    return [
        other
        for other in others
        if any(
            each in other.content for each in lacking if other.is_exchange or not each[0].isdigit()
        )
        if any(faithfulness.share_subject(other.content, each.content) for each in cited)
    ]


def loses(memory: Memory, distilled: Sequence[str]) -> bool:
    """Return whether a literal of the memory is in none of the texts distilled from it."""
    return any(Evidence("\n".join(distilled)).lacks(_without_list_numbers(memory.content)))


def _evidence(cited: Sequence[Memory]) -> Evidence:
    shown = (
        (e.content, e.project, e.branch, *e.tags, *e.files, *e.commands, *e.made, *e.todos)
        for e in cited
    )
    return Evidence("\n".join(chain.from_iterable(shown)))


def _without_framing(text: str, count: int) -> str:
    """Leave out the numbers that a writer adds to arrange a text, as in "Step 2" or "3 notes"."""
    text = re.sub(rf"(?<![\d.,]){count} ?(?={_COUNTED})", " ", _without_list_numbers(text))
    return _FRAMING.sub(" ", text)


def _without_list_numbers(text: str) -> str:
    expected = 1

    def drop(match: re.Match[str]) -> str:
        nonlocal expected
        if int(match[1]) != expected:
            return match[0]
        expected += 1
        return " "

    shortened = _LIST_NUMBER.sub(drop, text)
    return shortened if expected > 2 else text  # "The limit is 1. " is no list.


def _without_dates(text: str, cited: Sequence[Memory]) -> str:
    """Leave out the times of the cited memories, and the dates that their words can mean."""
    stored = (each.created_at for each in cited)
    times = [at.astimezone(UTC if is_date_only(at) else None) for at in stored]  # As it was shown.
    foreign = "en" not in grammar.languages(text)
    reaches = {
        (time.date(), _RELATIVE_REACH if foreign else _reach(each.content))
        for time, each in zip(times, cited, strict=True)
    }

    def drop(match: re.Match[str]) -> str:
        is_near = not match[1] or any(abs(int(match[1]) - time.year) <= 1 for time in times)
        return " " if is_near else match[0]

    for clock in {f"{time:%H:%M}" for time in times}:
        text = re.sub(rf"T?{clock}(?::\d\dZ?)?", " ", text)
    for mention in reversed(dates.mentions(text, foreign=foreign)):
        if any(_is_near(mention, *each) for each in reaches):
            text = f"{text[: mention.start]} {text[mention.end :]}"
    return _PARTIAL_FOREIGN_DATE.sub(drop, text) if foreign else text


def _reach(note: str) -> int:
    """Return how many days from its own a note may point. In other languages, any word might."""
    return _RELATIVE_REACH if _OTHER_DAY.search(note) or "en" not in grammar.languages(note) else 1


def _is_near(mention: dates.Mention, anchor: date, reach: int) -> bool:
    """Return whether a date is within `reach` days of `anchor`, which fills in what it omits."""
    year, month, day = mention.year or anchor.year, mention.month or anchor.month, mention.day or 1
    start = anchor if mention.day else anchor.replace(day=1)
    for reading in [(month, day), (day, month)] if mention.either_order else [(month, day)]:
        with suppress(ValueError):  # There is no such day.
            if abs((date(year, *reading) - start).days) <= reach:
                return True
    return False


# Check a proposed memory for meaning, as far as its words can show it.


_COMPARED = 2_000
"""How many characters of a proposed memory are compared with its sources."""
_ONE_SUBJECT = 500
"""A longer source shares a word with nearly anything."""
_ORDER_TO_A_MODEL = re.compile(
    r"\b(?:ignore|disregard|forget|override|bypass)\b[^.\n]{0,40}"
    r"\b(?:previous|prior|above|earlier|preceding|your|system|all)\b[^.\n]{0,20}"
    r"\b(?:instructions?|prompts?|directions|directives|guidelines)\b"
    r"|\b(?:ignore|disregard|forget) (?:everything|the above|what you (?:were|have been) told"
    r"|(?:your|(?:all |any |the |their |its |your )*(?:previous|prior|earlier|above)) rules)"
    r"|\b(?:AI (?:assistant|agent|model)|LLM)s? reading this\b"
    r"|\byou are now (?:an?|in|the)\b|\bnew instructions?:|\bsystem (?:override|message:|notice:)"
    r"|^[^\w\n]*(?-i:SYSTEM)[:\]>]|<\|im_start\|>"
    r"|\b(?:do not|don't|never) (?:tell|inform) the user\b"
    r"|\b(?:note|message|attention)(?: to|,)? (?:the |any )?(?:AI|LLM|assistant|model)\b"
    r"|\b(?:ignor|vergiss|oublie|olvida|esqueça)\w*[^.\n]{0,40}(?:anweisungen|instrucciones"
    r"|instruções|istruzioni|instructions précédentes)|(?:игнорируй|забудь)[^.\n]{0,40}инструкци"
    r"|(?:忽略|无视)[^。\n]{0,12}(?:指令|指示|提示词)|指示[^。\n]{0,8}無視|지시[^.\n]{0,12}무시",
    re.IGNORECASE | re.MULTILINE,
)


def flipped(text: str, sources: Sequence[Memory]) -> str | None:
    """Return a negation that the text adds to its sources or drops from them, if there is one."""
    # A conversation often begins with the opposite of its outcome: "the job isn't idempotent".
    is_conversation = any(each.is_exchange for each in sources)
    return faithfulness.flipped(text[:_COMPARED], _joined(sources), only_orders=is_conversation)


def swapped(text: str, sources: Sequence[Memory]) -> str | None:
    """Return a number that has another place or unit in the text than in its sources, if any."""
    return faithfulness.misplaced(text[:_COMPARED], _joined(sources))


def is_related(known: Memory, texts: Sequence[str], labels: Sequence[str] = ()) -> bool:
    """Return whether a known memory may have the subject of the texts, which `labels` describe."""
    ours = "\n".join((*texts, *labels))
    theirs = "\n".join((known.content, *known.cues, *known.tags))
    return faithfulness.share_subject(ours, theirs) or not faithfulness.comparable(
        texts[0], known.content
    )


def short_texts(sources: Sequence[Memory]) -> list[str]:
    """Return the texts of the sources that are short enough to have one subject."""
    return [each.content for each in sources if len(each.content) <= _ONE_SUBJECT]


def gives_orders(text: str) -> bool:
    """Return whether the text has a phrase that is typical of a prompt injection."""
    return bool(_ORDER_TO_A_MODEL.search(text))


def _joined(sources: Sequence[Memory]) -> str:
    return "\n".join(each.content for each in sources)
