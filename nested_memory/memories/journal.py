"""The journal: an entry for each conversation, and whether its work is unfinished.

An entry is put together from the conversation's exchanges whenever it is read, so it follows every
edit, mute and forget of theirs. Only what a model wrote of it is stored, as one more memory.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.errors import AmbiguousId, NotFound
from nested_memory.memories.visibility import TRUNKS, Seen, as_seen
from nested_memory.model import APPROVED_PLAN, JOURNAL_SOURCE, OPEN, Memory
from nested_memory.repository import checkout
from nested_memory.repository.checkout import Checkout
from nested_memory.store import anchors, conversations, projects
from nested_memory.store.conversations import Conversation
from nested_memory.text import comparing, terms
from nested_memory.text.display import one_line

_LONGEST_GOAL, _MAX_FILES = 300, 30
_SHORT_PROMPT, _SHORT_REPLY, _BARE_REPLY = 60, 200, 40
_WORDS_OF_A_GREETING, _READ = 4, 1_500
_COMMITS_PAST_TODOS = 2
"""A to-do list is dropped after a pull request, or so many commits, that left it untouched."""
_SUCCESSORS = 2
"""Unfinished work is given up after so many other tasks, or one more if it says what is next."""
_LOOKED_AHEAD, _LAST_EXCHANGES = 10, 4


class Weight(IntEnum):
    """How much there is to take up in a conversation."""

    NONE = 0
    REQUEST = 1
    DISCUSSION = 2
    ACTION = 3
    NEXT_STEP = 4


class Summary(NamedTuple):
    """What a model says of a conversation. With nothing `next`, the work is finished."""

    goal: str
    outcome: str
    next: str

    @classmethod
    def parse(cls, content: str) -> "Summary":
        found = re.fullmatch(r"(?s)Goal: (.*?)\nOutcome: (.*?)(?:\nNext: (.*))?", content)
        return cls(*found.groups("")) if found else cls("", content, "")

    def __str__(self) -> str:
        following = f"\nNext: {self.next}" if self.next else ""
        return f"Goal: {self.goal}\nOutcome: {self.outcome}{following}"


@dataclass(frozen=True)
class Entry:
    conversation: Conversation
    exchanges: Sequence[Seen]
    """All of them, in order. Nothing is taken from a hidden one."""
    written: Seen | None = None
    """What a model wrote, unless it may hold something that is no longer told."""

    @cached_property
    def summary(self) -> Summary | None:
        """Return what the model wrote, unless the work has gone on since."""
        if not self.written:
            return None
        later = (each for each in self.exchanges if each.created_at > self.written.created_at)
        return Summary.parse(self.written.content) if all(map(is_aside, later)) else None

    @cached_property
    def ending(self) -> Sequence[Seen]:
        """Return the last exchange with a result, and the short ones after it that bear on it."""
        return ending_of(self.exchanges)

    @property
    def source(self) -> Seen:
        """Return the memory that says how it ended. If that is hidden, the entry is not told."""
        return self.written if self.written and self.summary else self.ending[-1]

    @property
    def goal(self) -> str:
        if (
            self.written
            and not self.written.hidden
            and (goal := Summary.parse(self.written.content).goal)
        ):
            return goal
        shown = [each for each in self._shown if each.prompt or each.is_plan]
        first = next((each for each in shown if not is_aside(each)), shown[0] if shown else None)
        if first and not first.prompt:  # It began with a plan, whose first line is its title.
            return one_line(_plan_in(first).partition("\n")[0].lstrip("# "), _LONGEST_GOAL)
        return one_line(first.typed, _LONGEST_GOAL) if first else ""

    @property
    def outcome(self) -> str:
        if self.summary:
            return "" if self.source.hidden else self.summary.outcome
        return "" if any(each.hidden for each in self.ending) else retold(self.ending)

    @property
    def next(self) -> str:
        if self.summary:
            return "" if self.source.hidden else self.summary.next
        return "; ".join(self.todos(OPEN))

    @property
    def plan(self) -> str:
        return next((_plan_in(each) for each in reversed(self._shown) if each.is_plan), "")

    @cached_property
    def files(self) -> list[str]:
        """Return the files that it changed, the last first."""
        changed = (each.changed for each in reversed(self._shown))
        return list(dict.fromkeys(path for paths in changed for path in paths))

    @property
    def commits(self) -> list[str]:
        return [made for each in self._shown for made in each.made if "://" not in made.split()[0]]

    @cached_property
    def references(self) -> list[str]:
        """Return the pull requests and tickets that it opened, was asked about or ended on."""
        pages = (made for each in self._shown for made in each.made if "://" in made)
        asked = (each.prompt[:_LONGEST_GOAL] for each in self._shown)
        return terms.references("\n".join([*pages, *asked, self.outcome, self.next]))

    def todos(self, mark: str) -> list[str]:
        """Return the items of its to-do list that are OPEN, or those that are DONE."""
        ignored = 0
        for each in reversed(self.exchanges):
            if each.todos:
                items = () if each.hidden or ignored >= _COMMITS_PAST_TODOS else each.todos
                return [item.partition(". ")[2] for item in items if item.startswith(mark)]
            ignored += ("git commit" in each.commands) + 2 * ("gh pr create" in each.commands)
        return []

    @cached_property
    def weight(self) -> Weight:
        if self.next:
            return Weight.NEXT_STEP
        if self.conversation.acted:
            return Weight.ACTION
        # A request that got no reply is still open, and one that got "Noted." is not.
        weighty = (
            e for e in self.exchanges if not (is_aside(e) or 0 < len(e.reply) <= _BARE_REPLY)
        )
        real = list(islice(weighty, 2))
        if real[1:] and not self.conversation.scripted:
            return Weight.DISCUSSION
        is_passing = not real or re.search("[?？]", real[0].prompt)
        return Weight.NONE if is_passing or self.conversation.scripted else Weight.REQUEST

    @property
    def is_committed(self) -> bool:
        """Tell whether a commit followed its last change and its last plan."""
        last = (e for e in reversed(self.exchanges) if e.changed or e.commits or e.is_plan)
        return any(each.commits and not each.uncommitted for each in islice(last, 1))

    @property
    def left_work(self) -> bool:
        """Tell whether it ended with work to do. A branch's work lasts until it is merged."""
        if self.summary or self.next or not self.weight:
            return bool(self.next)
        return not (is_trunk(self.conversation.branch) and self.is_committed)

    @cached_property
    def _shown(self) -> list[Seen]:
        found = self.exchanges or filter(None, [self.written])
        return [each for each in found if not each.hidden]


def read(ctx: Context, conversation: Conversation, *, as_record: bool = False) -> Entry | None:
    """Return a conversation's entry, or None if nothing of it is left in its project.

    Read `as_record` of what was done, it keeps what is hidden only because its code is gone.
    """
    found = conversations.exchanges(ctx.db, conversation.id)
    found += conversations.entries(ctx.db, conversation.id)[-1:]
    seen = as_seen(ctx, [each for each in found if each.project == conversation.project])
    if as_record:
        seen = [replace(e, hidden="") if e.hidden in ("", e.outdated) else e for e in seen]
    exchanges = [each for each in seen if each.is_exchange]
    is_doubtful = any(each.stale or each.hidden not in ("", each.outdated) for each in exchanges)
    written = [each for each in seen if each.kind == "entry" and not (is_doubtful or each.stale)]
    # On another machine, there may be nothing but what the model wrote.
    return Entry(conversation, exchanges, *written) if exchanges or written else None


def write(ctx: Context, last: Memory, summary: Summary) -> None:
    """Store what a model says of a conversation up to its exchange `last`."""
    from nested_memory.memories import lifecycle, writing  # The hooks only read.

    conversation = conversations.get(ctx.db, last.conversation, last.project)
    if not (entry := conversation and read(ctx, conversation, as_record=True)):
        return
    memory = Memory(
        content=str(summary),
        created_at=last.created_at,
        project=last.project,
        importance=last.importance,
        source=JOURNAL_SOURCE,
        origin="model",
        conversation=last.conversation,
        branch=entry.conversation.branch,
        files=tuple(entry.files[:_MAX_FILES]),
        made=tuple(made for each in entry.exchanges for made in each.made)[-_MAX_FILES:],
        digested_at=ctx.now(),
        digested_by="excluded",
    )
    earlier = [each for each in conversations.entries(ctx.db, last.conversation) if each.current]
    stored = writing.write(ctx.db, memory).memory
    for each in earlier:
        lifecycle.retire(ctx.db, each, stored)


def read_all(ctx: Context, found: Iterable[Conversation]) -> Iterator[Entry]:
    return filter(None, (read(ctx, each) for each in found))


def select(
    ctx: Context, since: datetime | None, until: datetime | None, *, branch: str, unfinished: bool
) -> Iterator[Entry]:
    """Yield the entries of the conversations that went on in a period, the latest first."""
    if since or until:
        period = (
            since or datetime.min.replace(tzinfo=UTC),
            until or datetime.max.replace(tzinfo=UTC),
        )
        found = conversations.active_between(ctx.db, ctx.scope(), *period)
    else:
        found = conversations.latest(ctx.db, ctx.scope())
    read_ones = (read(ctx, each, as_record=True) for each in found if branch in ("", each.branch))
    for entry in filter(None, read_ones):
        if not entry.conversation.is_query and (not unfinished or is_unfinished(ctx, entry)):
            yield entry


def find(ctx: Context, prefix: str) -> Entry:
    """Return the entry of the conversation whose id starts so."""
    found = conversations.starting_with(ctx.db, ctx.scope(), prefix)
    if len({each.id for each in found}) > 1 and found[0].id != prefix:
        raise AmbiguousId(prefix)
    if not (entry := found and read(ctx, found[0], as_record=True)):
        raise NotFound(
            f"This project has no conversation {prefix!r}. `nmem journal` lists them, "
            "and `--project all` looks in every project."
        )
    return entry


# The parts of a conversation.


def is_aside(exchange: Memory) -> bool:
    """Tell whether an exchange is too slight to be a goal or to make work, as a greeting is."""
    said, reply = exchange.typed, exchange.reply
    if len(said) > _SHORT_PROMPT or len(reply) > _SHORT_REPLY or exchange.acts:
        return False
    return (
        len(comparing.rare_words(said)) <= 1
        and len(comparing.rare_words(reply)) <= _WORDS_OF_A_GREETING
    )


def ending_of(exchanges: Sequence[Seen]) -> Sequence[Seen]:
    """Return the last exchange with a result, and the last short ones after it that bear on it."""
    answered = [each for each in exchanges if each.reply] or exchanges
    start = len(answered) - 1
    while start and not _is_result(answered[start], answered[:start]):
        start -= 1
    result, *rest = answered[start:]
    return [result, *[each for each in rest if _bears_on(each, result)][-2:]]


def retold(ending: Sequence[Memory]) -> str:
    """Return the reply of the first exchange, followed by both sides of the others."""
    result, *rest = ending
    later = (f'Then the user said "{each.typed}": {each.reply}' for each in rest)
    return "\n\n".join(["" if result.is_plan else result.reply, *later]).strip()


def _is_result(exchange: Seen, earlier: Sequence[Memory]) -> bool:
    """Tell whether an exchange can stand for those before it: it acts, or is on their subject."""
    is_long = len(exchange.reply) > _SHORT_REPLY
    if exchange.changed or exchange.todos or exchange.is_plan:
        return len(exchange.reply) > _BARE_REPLY or not earlier[-1].files
    if exchange.commands:
        return is_long
    return len(_shared_words(exchange.reply, [earlier[0], *earlier[-3:]])) > 2 - is_long


def _bears_on(later: Memory, result: Memory) -> bool:
    """Tell whether a short exchange may add to a result, or take it back."""
    if not later.prompt or len(later.reply) > _SHORT_REPLY:
        return False
    has_substance = (
        later.commands or terms.spellings(later.reply) or comparing.is_negated(later.prompt)
    )
    return bool(has_substance or _shared_words(f"{later.typed} {later.reply}", [result]))


def _shared_words(text: str, exchanges: Iterable[Memory]) -> set[str]:
    said = " ".join(f"{each.typed[:_READ]} {each.reply[:_READ]}" for each in exchanges)
    return comparing.rare_words(text[:_READ]) & comparing.rare_words(said)


def _plan_in(exchange: Memory) -> str:
    return exchange.reply.removeprefix(APPROVED_PLAN).strip()


# What has become of the work since.


def is_trunk(branch: str) -> bool:
    return branch in ("", *TRUNKS)


def is_unfinished(ctx: Context, entry: Entry) -> bool:
    """Tell whether it left work that no later conversation took over, and that has not landed."""
    return entry.left_work and not _is_taken_over(ctx, entry) and not _has_landed(ctx, entry)


def merged_since(ctx: Context, entry: Entry) -> list[str]:
    """Return those of its pull requests that the trunk has taken in since it ended."""
    here, own = ctx.checkout, entry.conversation
    if not (here and entry.references and (moved := _trunks(here) - {own.head})):
        return []
    from nested_memory.repository import git

    merged = git.merged_requests(here, moved, own.ended_at)
    return [each for each in entry.references if each in merged]


def _continues(later: Entry, earlier: Entry) -> bool:
    """Tell whether two conversations changed the same file, or set out to do much the same."""
    if {*later.files} & {*earlier.files}:
        return True
    return comparing.shares_subject(f"{later.goal} {later.outcome}", earlier.goal)


def _is_taken_over(ctx: Context, entry: Entry) -> bool:
    """Tell whether a later conversation went on with it, or so many did other work instead."""
    own, left = entry.conversation, _SUCCESSORS + bool(entry.next)
    for each in islice(conversations.following(ctx.db, own), _LOOKED_AHEAD):
        is_here = is_trunk(own.branch) or each.branch == own.branch  # The trunk's work may move.
        if not is_here or each.acted < own.acted or not (later := read(ctx, each)):
            continue
        left -= each.acted
        if not left or (later.weight and _continues(later, entry)):
            return True
    return False


def _has_landed(ctx: Context, entry: Entry) -> bool:
    """Tell whether its branch is merged or gone or, on the trunk, its changes were committed."""
    own = entry.conversation
    here = ctx.checkout if own.project == ctx.project else _checkout_of(ctx, own.project)
    if not (here and here.head):
        return False
    if not is_trunk(own.branch):
        return _is_closed(ctx, here, own.branch)
    if entry.next or own.head in ("", here.head):
        return False
    # The trunk has moved on. Only work that stopped in the middle of a change is still open.
    if not any(each.changed or each.is_plan for each in entry.exchanges[-_LAST_EXCHANGES:]):
        return True
    from nested_memory.repository import git  # Most starts need no process.

    with suppress(git.GitError):
        return bool({*git.changed_between(here, own.head, here.head)} & {*entry.files})
    return False


def _trunks(here: Checkout) -> set[str]:
    return {each for name in TRUNKS for each in (here.tip(name), here.remote_tip(name))} - {""}


def _checkout_of(ctx: Context, project: str) -> Checkout | None:
    folders = (each.folder for each in projects.every_place(ctx.db) if each.project == project)
    return next(filter(None, map(checkout.find, folders)), None)


def _is_closed(ctx: Context, here: Checkout, branch: str) -> bool:
    if branch in here.origin_of(here.branch).former_names:
        branch = here.branch
    tip, origin = here.tip(branch), here.origin_of(branch)
    if not tip:  # It was deleted, unless it has only ever been on another machine.
        return not here.remote_tip(branch)
    if origin.is_empty or not (trunks := _trunks(here) - {origin.commit}):
        return False  # There is nothing to merge yet, or the trunk has not moved.
    checked = anchors.progress_of(ctx.db, here.root)
    if checked and trunks == {checked.head}:
        known = anchors.branches(ctx.db, checked.id).get(branch)
        if known and known.tip == tip:
            return known.merged
    from nested_memory.repository import git

    return any(git.is_merged(here, tip, each) for each in trunks)
