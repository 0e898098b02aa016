"""What the user does to a memory: mark it wrong, mute it, move it, review it, and undo that."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal, get_args

from nested_memory import model
from nested_memory.context import Context
from nested_memory.errors import AmbiguousId, InvalidInput, NotFound
from nested_memory.memories import authority, lifecycle, visibility, writing
from nested_memory.model import GLOBAL, Memory, Scope, short_id
from nested_memory.repository import projects
from nested_memory.search.recall import outdated_by
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.review import Change, Kind, Row, Step, Verdict
from nested_memory.text.comparing import compare, overlap, says_more
from nested_memory.text.secrets import redact
from nested_memory.text.terms import key_terms

# Stop a memory from being told: because it is wrong, or because it is unwanted.

_REQUESTS: tuple[Kind, ...] = ("wrong", "mute")
_LAST_EXCHANGES = 5


def mark_wrong(ctx: Context, memory_id: str) -> None:
    """Make a memory history with no successor. What repeats it or rests on it goes stale."""
    db = ctx.db
    with review.undoable(db, ctx.actor, "wrong", memory_id):
        memory = memory_store.find(db, memory_id)
        authority.guard(ctx, memory, "retire")
        if not memory.current:  # Its successor may well be right.
            raise InvalidInput(
                f"{short_id(memory.id)} is history already, and is no longer told. "
                f"`nmem show {short_id(memory.id)}` has its other versions."
            )
        _end(db, memory)


def _end(db: Database, memory: Memory) -> None:
    if memory.kind in ("lesson", "habit"):  # Or else it would be counted again.
        lifecycle.set_muted(db, [memory], muted=True)
    if memory.is_observation:  # The exchanges did happen.
        lifecycle.retire(db, memory, None)
    else:
        lifecycle.withdraw(db, memory)


def set_muted(ctx: Context, memory_id: str, *, muted: bool) -> None:
    """Mute or unmute a memory, with the notes and facts that would be told in its place."""
    db = ctx.db
    action: review.Action = "mute" if muted else "unmute"
    with review.undoable(db, ctx.actor, action, memory_id):
        memory = memory_store.find(db, memory_id)
        authority.guard(ctx, memory, action)
        linked = [*lineage.sources(db, memory.id), *lineage.derived(db, memory.id)]
        copies = [each for each in linked if _are_note_and_its_fact(each, memory)]
        copies += lifecycle.duplicates_of(db, memory)
        lifecycle.set_muted(db, [memory, *copies], muted=muted)


def request(ctx: Context, memory: Memory, action: Literal["wrong", "mute"], quote: str) -> bool:
    """End or mute a memory for an agent, and tell whether that is done.

    For a rule of the user's it waits in review, until they agree or their `quote` is found.
    """
    if ctx.actor == "user" or not authority.is_protected(ctx.db, memory):
        _carry_out(ctx, memory, action)
        return True
    with ctx.db.transaction():
        review.propose(ctx.db, action, memory.id, ctx.now(), text=redact(quote).text)
        for exchange in memory_store.newest(ctx.db, ctx.scope(), layer=1, limit=_LAST_EXCHANGES):
            confirm_requests(ctx, exchange)
    return not any(visibility.visible(ctx, [memory_store.find(ctx.db, memory.id)]))


def confirm_requests(ctx: Context, exchange: Memory) -> None:
    """Carry out what an agent asked for, if this exchange has the words that it quoted."""
    for action in _REQUESTS:
        for item in list(of_kind(ctx, action, ctx.scope())):
            is_later = item.memory and item.memory.seq < exchange.seq
            said = is_later and authority.sentence_with(item.text, exchange)
            if item.memory and said and not said.endswith(("?", "？")):
                review.settle(ctx.db, item.id, "accept")
                _carry_out(replace(ctx, actor="user"), item.memory, action)


def _carry_out(ctx: Context, memory: Memory, action: str) -> None:
    if action == "wrong":
        mark_wrong(ctx, memory.id)
    else:
        set_muted(ctx, memory.id, muted=True)


def _are_note_and_its_fact(one: Memory, other: Memory) -> bool:
    """Tell whether two linked memories are a note and a fact that say the same."""
    if {one.layer, other.layer} != {1, 2}:
        return False
    return not (says_more(one.content, [other.content]) or says_more(other.content, [one.content]))


# Move memories to another project or layer. Each keeps its id, and so its lineage.


def move(
    ctx: Context, memories: Iterable[Memory], *, project: str | None, layer: int | None
) -> list[Memory]:
    """Move the current version of each memory, as one step that can be undone."""
    project = project and projects.without_secrets(project)
    with ctx.db.transaction():
        latest = list(dict.fromkeys(lineage.latest(ctx.db, each.id) for each in memories))
        with review.undoable(ctx.db, ctx.actor, "move", latest[0].id if latest else ""):
            return [_move(ctx, each, project, layer) for each in latest]


def left_behind(db: Database, moved: Sequence[Memory]) -> list[Memory]:
    """Return the current memories that are linked to moved ones, and stay in another project."""
    return list(
        dict.fromkeys(
            other
            for each in moved
            for other in (*lineage.sources(db, each.id), *lineage.descendants(db, [each.id]))
            if other.current and other.project != each.project
        )
    )


def _move(ctx: Context, memory: Memory, project: str | None, layer: int | None) -> Memory:
    db = ctx.db
    if not memory.current:
        raise InvalidInput(f"{short_id(memory.id)} is history, and has no current version to move.")
    moved = replace(
        memory, project=memory.project if project is None else project, layer=layer or memory.layer
    )
    if moved == memory:
        return memory
    if memory.has_authority or moved.has_authority:
        model.require_user(ctx.actor, f"move {short_id(memory.id)}, which is in their own words")
    moved = lifecycle.move(db, memory, moved.project, moved.layer)
    if moved.project == GLOBAL:
        for each in lineage.overridden_by(db, memory.id):
            authority.replace_or_ask(ctx, each, moved)
    lifecycle.refresh(db, [memory.id])
    return memory_store.find(db, memory.id)


# Take back one of the user's steps.


def last_steps(db: Database) -> dict[str, Step]:
    """Return the last step on each memory, newest first, also under the ids of what it wrote."""
    found: dict[str, Step] = {}
    for step in review.undo_steps(db):
        moved = [each.memory_id for each in step.changes if step.action == "move"]
        for memory_id in (step.memory_id, *step.created, *moved):
            found.setdefault(memory_id, step)
    return found


def undo(ctx: Context, memory_id: str | None) -> Step:
    """Undo the last step on a memory, or the last of all, and return it."""
    db = ctx.db
    with db.transaction():
        steps = last_steps(db)
        step = steps.get(memory_id) if memory_id else next(iter(steps.values()), None)
        if step is None:
            raise NotFound("There is nothing to undo. Forgetting cannot be undone.")
        if step.actor == "user":
            model.require_user(ctx.actor, "undo a step of theirs")
        created = [memory_store.find(db, each) for each in step.created]
        if replaced := [each for each in created if not each.current]:
            raise InvalidInput(
                f"That step wrote {short_id(replaced[0].id)}, which has changed since. "
                "Undo that change first, or edit the memory."
            )
        for change in step.changes:
            _restore(db, change, moved=step.action == "move")
        if step.item_id:
            review.settle(db, step.item_id, None)
        for memory in created:
            _withdraw(db, step, memory)
        subject = memory_store.find(db, step.memory_id)
        if step.action == "reverse" and (loser := _replaced_by(db, step, subject)):
            lineage.redirect_repeats(db, subject.id, loser.id)
        lifecycle.refresh(db, [subject.id, *(each.memory_id for each in step.changes)])
        made = lineage.derived(db, subject.id)
        if made and not any(each.current for each in made):  # They were rebuilt without it.
            lifecycle.reopen(db, [subject])
        review.drop_step(db, step)
    return step


def _withdraw(db: Database, step: Step, written: Memory) -> None:
    """Make history of what a step wrote, in favour of what that replaced."""
    earlier = _replaced_by(db, step, written)
    if earlier is None:
        lifecycle.retire(db, written, None)
    elif step.action == "edit":
        lifecycle.supersede(db, written, _carry_over(db, written, earlier))
    else:
        lifecycle.supersede(db, written, earlier)


def _restore(db: Database, change: Change, *, moved: bool) -> None:
    """Put a memory's fields back, unless something has changed them again."""
    # A move belongs to whichever version is current now.
    memory = (lineage.latest if moved else memory_store.find)(db, change.memory_id)
    if all(getattr(memory, name) == value for name, value in change.after.items()):
        before = change.before
        if "project" in before or "layer" in before:
            place = before.get("project", memory.project), before.get("layer", memory.layer)
            memory = lifecycle.move(db, memory, *place)
        writing.annotate(db, memory, **before)


def _carry_over(db: Database, edited: Memory, earlier: Memory) -> Memory:
    """Give the version that comes back the place, pin and mute that its edit has had since."""
    if (edited.project, edited.layer) != (earlier.project, earlier.layer):
        earlier = lifecycle.move(db, earlier, edited.project, edited.layer)
    marks = {name: getattr(edited, name) for name in ("pinned", "pinned_by", "muted")}
    return lifecycle.assign(db, earlier, **marks)


def _replaced_by(db: Database, step: Step, successor: Memory) -> Memory | None:
    """Return the memory that the step replaced with this one, and not what fell along with it."""
    ids = [e.memory_id for e in step.changes if e.after.get("superseded_by") == successor.id]
    return max(
        (memory_store.find(db, each) for each in ids),
        key=lambda each: (-abs(each.layer - successor.layer), each.seq),
        default=None,
    )


# List what awaits the user's yes or no. An item that no longer applies is left out.


@dataclass(frozen=True)
class Item:
    id: str
    kind: Kind
    text: str
    """The likely rule, a reminder's command, why the memory is outdated, or a shared file."""
    memory: Memory | None
    """Of two that disagree, the older or the one that lost."""
    other: Memory | None

    @property
    def draft(self) -> str:
        """Return the text from which an edit starts, which is empty if it cannot be edited."""
        if self.kind in ("rule", "reminder", "shared", "wrong", "mute"):
            return self.text if self.kind in ("rule", "reminder") else ""
        statements = (each for each in (self.other, self.memory) if each and not each.is_narrative)
        return next((each.content for each in statements), "")


def review_items(ctx: Context, scope: Scope) -> list[Item]:
    """Return the queue, with what may mislead an agent first."""
    kinds = (of_kind(ctx, kind, scope) for kind in get_args(Kind))
    return [item for each in kinds for item in islice(each, review.MAX_SUGGESTIONS)]


def find_item(ctx: Context, prefix: str) -> Item:
    """Return the open item whose id starts so, in any project."""
    found = [
        item
        for kind in get_args(Kind)
        for row in review.unsettled(ctx.db, kind, None)
        if row.id.startswith(prefix) and (item := _if_it_applies(ctx, row))
    ]
    if not (prefix and found):
        raise NotFound(f"No item {prefix!r} awaits review. It may have been settled meanwhile.")
    if found[1:]:
        raise AmbiguousId(prefix)
    return found[0]


def of_kind(ctx: Context, kind: Kind, scope: Scope) -> Iterator[Item]:
    return filter(None, (_if_it_applies(ctx, row) for row in review.unsettled(ctx.db, kind, scope)))


def _if_it_applies(ctx: Context, row: Row) -> Item | None:
    memory, other = (memory_store.get(ctx.db, each or "") for each in (row.memory_id, row.other_id))
    if row.kind == "conflict" and other and other.superseded_by == row.memory_id:
        memory, other = other, memory  # Sync names the winner first.
    item = Item(row.id, row.kind, row.text, memory, other)
    return item if _applies(ctx, item) else None


def _applies(ctx: Context, item: Item) -> bool:
    memory, other = item.memory, item.other
    if item.kind == "shared":
        return bool(ctx.checkout and Path(item.text).is_relative_to(ctx.checkout.root / ".claude"))
    if memory is None or memory.muted or (other and (other.muted or not other.current)):
        return False
    if other and memory.superseded_by == other.id:
        return item.kind in ("conflict", "retired")
    if not memory.current or item.kind == "retired":
        return False
    if item.kind == "conflict":
        apart = other and len({GLOBAL, memory.project, other.project}) == 3
        return not (apart or lifecycle.awaits_rebuild(ctx.db, memory))
    if item.kind == "skill":
        return bool(ctx.checkout) and memory.project == ctx.project
    if item.kind == "reminder":
        return not memory.before
    if item.kind == "pin":
        return memory.pinned and not memory.has_authority
    if item.kind == "global":
        return bool(other) and len({GLOBAL, memory.project, other and other.project}) == 3
    return not (memory.stale or (item.kind == "rule" and _is_known(ctx, memory, item.text)))


def _is_known(ctx: Context, exchange: Memory, rule: str) -> bool:
    """Tell whether a likely rule has become a fact by another way."""
    said = (replace(exchange, content=rule, project=each) for each in {exchange.project, GLOBAL})
    alike = (found for each in said for found in outdated_by(ctx, each))
    believed = (e for e in alike if e.layer > 1 and not e.guess and (e.quote_found or not e.quote))
    if any(compare(rule, each.content) == "same" for each in believed):
        return True
    made = (each for each in lineage.derived(ctx.db, exchange.id) if each.current)
    return any(
        rule in each.quote or (not each.guess and compare(rule, each.content) != "unrelated")
        for each in made
    )


# Find the rules that several projects have, which could be global.


_LONGEST_RULE = 400
_COMPARED = 5
_ALIKE = 0.8
_RULE = re.compile(
    r"^(?:please )?(?:use|run|write|keep|ask|no)\b"
    r"|\b(?:always|never|prefers?|wants?|must|should|avoid|don['\u2019]t|do not|from now on)\b",
    re.IGNORECASE,
)


def propose_global(ctx: Context, scope: Scope) -> None:
    """Queue each rule in scope that another project has too, once."""
    rules = _Rules(ctx)
    asked = [each.draft for each in of_kind(ctx, "global", None)] + review.kept_local(ctx.db)
    for rule in rules.all:
        if rule.project == GLOBAL or (scope and rule.project not in scope):
            continue
        copies = rules.elsewhere(rule)
        if not copies or any(each.project == GLOBAL for each in copies):
            continue
        if not any(_is_alike(rule.content, each) for each in asked):
            asked.append(rule.content)
            with ctx.db.transaction():
                review.propose(ctx.db, "global", rule.id, ctx.now(), other_id=copies[0].id)


def _is_alike(rule: str, other: str) -> bool:
    return overlap(rule, other) >= _ALIKE


class _Rules:
    """The rules among the leading facts and procedures of every project, indexed by term."""

    def __init__(self, ctx: Context) -> None:
        self.all = list(_leading_rules(ctx))
        self._holding: dict[str, list[int]] = defaultdict(list)
        for at, rule in enumerate(self.all):
            for term in key_terms(rule.content):
                self._holding[term].append(at)

    def elsewhere(self, rule: Memory) -> list[Memory]:
        rarest = sorted((self._holding[term] for term in key_terms(rule.content)), key=len)
        votes = Counter(at for holding in rarest[:_COMPARED] for at in holding)
        closest: dict[str, Memory] = {}
        for at, _ in votes.most_common():
            closest.setdefault(self.all[at].project, self.all[at])
        closest.pop(rule.project, None)
        return [each for each in closest.values() if _is_alike(rule.content, each.content)]


def _leading_rules(ctx: Context) -> Iterator[Memory]:
    found = [*memory_store.pinned(ctx.db, None)]
    for layer in (2, 3):
        found += memory_store.most_important(ctx.db, None, layer)
    for each in found:
        # What commands taught and what a team shares belong to their repository.
        is_personal = each.kind != "lesson" and not (each.from_team or each.is_narrative)
        is_rule = each.quote_found or _RULE.search(each.content)
        if (
            is_personal
            and is_rule
            and len(each.content) <= _LONGEST_RULE
            and not each.is_observation
        ):
            yield each


# Carry out the user's answer to a review item.


_RULE_IMPORTANCE = 0.8

QUESTIONS: dict[Kind, str] = {
    "conflict": "These two disagree. Does the second replace the first?",
    "retired": "Distillation replaced a fact. Does the second replace the first?",
    "outdated": "The code that this names is gone. Retire it?",
    "shared": "A file that you shared with your team is out of date. Update it?",
    "pin": "An agent pinned this. Is it a standing instruction of yours?",
    "author": "Release 1.0 did not record who added this. Is it your own word?",
    "rule": "You said this once. Is it a standing rule?",
    "habit": "You keep asking for this. Should Claude do it unasked?",
    "reminder": "You asked for this after this command. Remind Claude of it before that runs?",
    "skill": "You keep typing this. Write it to .claude/skills, as a slash command?",
    "wrong": "Claude heard that this rule of yours no longer holds. Is that so?",
    "mute": "Claude heard that you no longer want this rule told. Is that so?",
    "global": "Another project has this rule too. Does it hold everywhere?",
}
_OF_TWO: dict[Verdict, str] = {
    "accept": "Keep the second",
    "reject": "Keep both",
    "reverse": "Keep the first",
}
CHOICES: dict[Kind, dict[Verdict, str]] = {
    "conflict": _OF_TWO,
    "retired": _OF_TWO,
    "outdated": {"accept": "Retire it", "reject": "It still holds"},
    "shared": {"accept": "Update the file", "reject": "Leave it"},
    "pin": {"accept": "Make it my own pin", "reject": "Leave it as background"},
    "author": {"accept": "It is mine", "reject": "Leave it as background"},
    "rule": {"accept": "Make it a rule", "reject": "Not a rule"},
    "habit": {"accept": "Make it a rule", "reject": "Stop telling it"},
    "reminder": {"accept": "Hold the command once", "reject": "No reminder"},
    "skill": {"accept": "Write a skill", "reject": "No skill"},
    "wrong": {"accept": "It is wrong", "reject": "It still holds"},
    "mute": {"accept": "Stop telling it", "reject": "Keep telling it"},
    "global": {"accept": "Make it global", "reject": "Keep them apart"},
}


def decide(ctx: Context, item: Item, verdict: Verdict, content: str | None) -> Memory | None:
    """Settle an item, and return the memory that now holds. `content` is the user's own wording."""
    db, memory = ctx.db, item.memory
    if memory is None:
        with db.transaction():
            review.settle(db, item.id, verdict)
        return None
    held = None
    with review.undoable(db, ctx.actor, verdict, memory.id, item.id):
        review.settle(db, item.id, verdict)
        if item.other and item.kind != "global":
            held = _choose(ctx, memory, item.other, verdict, content)
        elif (item.kind, verdict) in (("habit", "reject"), ("mute", "accept"), ("skill", "accept")):
            lifecycle.set_muted(db, [memory], muted=True)
        elif verdict == "accept":
            held = _accept(ctx, item, memory, content)
    return held and memory_store.find(db, held.id)


def _accept(ctx: Context, item: Item, memory: Memory, content: str | None) -> Memory | None:
    if item.kind == "rule":
        rule = Memory(
            content=content or item.text,
            created_at=ctx.now(),
            layer=2,
            project=memory.project,
            importance=_RULE_IMPORTANCE,
            origin="user",
            reconciled=False,
        )
        return writing.write(ctx.db, rule, sources=[memory.id]).memory
    if item.kind == "pin":
        return writing.update(ctx, memory.id, content, pinned=True).memory
    if item.kind == "reminder":
        return writing.update(ctx, memory.id, None, before=(content or item.text,)).memory
    if item.kind in ("habit", "author"):
        return writing.update(ctx, memory.id, content, quote="").memory
    if item.other:
        return _make_global(ctx, memory, item.other, content)
    if content:
        return writing.update(ctx, memory.id, content).memory
    if item.kind == "wrong":
        _end(ctx.db, memory)
    else:
        lifecycle.retire(ctx.db, memory, None)
    return None


def _make_global(ctx: Context, rule: Memory, other: Memory, content: str | None) -> Memory:
    shown = (rule.content, other.content)  # The user has agreed to these words only.
    same = [
        e
        for e in _Rules(ctx).elsewhere(rule)
        if any(compare(e.content, s) == "same" for s in shown)
    ]
    copies = dict.fromkeys([other, *same])
    pin = {"pinned": True} if any(each.pinned_by_user for each in copies) else {}
    worded = writing.update(ctx, rule.id, content, **pin, branch="").memory
    moved = _move(ctx, worded, GLOBAL, None)
    for each in copies:
        lifecycle.retire(ctx.db, each, moved)
    return moved


def _choose(
    ctx: Context, first: Memory, second: Memory, verdict: Verdict, content: str | None
) -> Memory:
    db = ctx.db
    if verdict != "accept":
        first = _revive(db, first)
        if verdict == "reverse" and not second.is_narrative:  # An exchange says other things too.
            _replace(db, second, first)
        lifecycle.refresh(db, [first.id])
        return first
    if content and second.is_narrative:  # What was said is not rewritten.
        return writing.update(ctx, first.id, content).memory
    if content:
        second = writing.update(ctx, second.id, content).memory
    if first.current:
        _replace(db, first, second)
    return second


def _replace(db: Database, old: Memory, new: Memory) -> None:
    lifecycle.supersede(db, old, new)
    if old.pinned and new.has_authority:  # A pin goes only on the user's own words.
        writing.annotate(db, memory_store.find(db, new.id), pinned=True, pinned_by=old.pinned_by)


def _revive(db: Database, memory: Memory) -> Memory:
    """Make a memory current again, with the notes and procedures that became history with it."""
    if memory.current:
        return memory
    linked = [*lineage.sources(db, memory.id), *lineage.descendants(db, [memory.id])]
    revived = replace(memory, status="current", superseded_by=None)
    if (why := lifecycle.cause(db, revived)) and why.rebuild:
        lineage.mark_firsthand(db, memory.id)  # The user vouches for it, as its sources do not.
    lifecycle.revive(db, [memory, *(e for e in linked if e.superseded_by == memory.superseded_by)])
    return revived
