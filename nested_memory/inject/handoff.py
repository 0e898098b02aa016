"""Hand work on: to the next conversation, and back to one that has lost its context."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, takewhile

from nested_memory.context import Context
from nested_memory.inject import selection
from nested_memory.inject.selection import Audience, Line, Section
from nested_memory.memories import journal
from nested_memory.memories.journal import Entry, Weight
from nested_memory.model import DONE, OPEN, Memory
from nested_memory.repository.projects import last_part
from nested_memory.store import conversations
from nested_memory.store.conversations import Conversation
from nested_memory.text.display import one_line, sentences, shorten, trimmed, without_layout

_LOOKED_AT, _PASSED_OVER = 3, 50
"""How many of a branch's last conversations may be handed on, and how many if they acted."""
_LATELY = 4
"""How many of the last conversations are searched for other branches and other projects."""
_OTHER_BRANCHES = 3
_LONGEST_GOAL, _LONGEST_OUTCOME, _LONGEST_PLAN, _LONGEST_ITEM = 200, 900, 900, 100
_MAX_TODOS, _MAX_NAMES = 8, 5
_LONGEST_LINE = 4_000
_OWN_WORDS, _LONGEST_PROMPT = 2_000, 500


def sections(ctx: Context, audience: Audience) -> list[Section]:
    """Return what a conversation is told of unfinished work as it starts, or starts afresh."""
    if audience.thread:
        return own_work(ctx, audience)
    if audience.prompts or audience.told:  # It is resumed, and has all that it had.
        return []
    branch = ctx.checkout.branch if ctx.checkout else ""
    entry = _latest_unfinished(ctx, _on_this_branch(ctx, audience))
    place = f" on branch {selection.inert(branch, 100)}" if branch else ""
    lines = []
    if entry:
        plan, merged = _outline(entry.plan), journal.merged_since(ctx, entry)
        lines = [line_of(entry, f"unfinished work{place}", plan=plan, merged=merged)]
    lines += _other_branches(ctx) if journal.is_trunk(branch) else []
    return [Section(f"## Unfinished work{place}", [*lines, *_left_by_other_projects(ctx)])]


def line_of(entry: Entry, reason: str, *, plan: str, merged: Sequence[str] = ()) -> Line:
    """Put an entry on one line, with as much of its plan as the occasion calls for."""
    parts = {
        "Goal": one_line(entry.goal, _LONGEST_GOAL),
        "Plan that was approved": plan,
        "Last asked": "" if entry.summary else _last_asked(entry),
        "Outcome": trimmed(without_layout(entry.outcome), _LONGEST_OUTCOME),
    }
    parts |= progress(entry) | pointers(entry) | {"Merged since": ", ".join(merged)}
    return labelled(entry.source, reason, parts)


def progress(entry: Entry) -> dict[str, str]:
    return {
        "Done": _listed(entry.todos(DONE), _MAX_TODOS, "; ") if entry.next else "",
        "Next": entry.next if entry.summary else _listed(entry.todos(OPEN), _MAX_TODOS, "; "),
    }


def pointers(entry: Entry, files: Sequence[str] = ()) -> dict[str, str]:
    return {
        "Files": _listed(files or entry.files, _MAX_NAMES, ", "),
        "See": _listed(entry.references, _MAX_NAMES, ", "),
    }


def labelled(source: Memory, reason: str, parts: Mapping[str, str]) -> Line:
    """Return the line of these parts. It is whole if it has all of its source's outcome."""
    text = " | ".join(f"{label}: {part}" for label, part in parts.items() if part)
    line = selection.line_of(source, _LONGEST_LINE, reason, text=text)
    is_whole = source.kind == "entry" or without_layout(source.reply) in text
    return line._replace(whole=is_whole and "Outcome" in parts)


def _last_asked(entry: Entry) -> str:
    """Quote the request that led to the outcome, which a bare "yes" is not, and one left open."""
    requests = [
        each
        for each in entry.exchanges
        if _is_phrase(each.typed) and not (each.hidden or journal.is_aside(each))
    ]
    led = [each for each in requests if each.seq <= entry.ending[0].seq][-1:]
    left = [each for each in requests[-1:] if each is entry.exchanges[-1] and not each.reply]
    said = dict.fromkeys(each.typed for each in [*led, *left])
    return "; ".join(one_line(each, _LONGEST_GOAL) for each in said if each[:50] not in entry.goal)


def _latest_unfinished(ctx: Context, found: Iterable[Conversation]) -> Entry | None:
    """Return the entry to hand on. One that only talked gives way to one that acted."""
    best = None
    for entry in journal.read_all(ctx, found):
        if (not best or entry.weight > best.weight) and journal.is_unfinished(ctx, entry):
            best = entry
        if best and best.next:
            break
    return best if best and not best.source.hidden else None


def _on_this_branch(ctx: Context, audience: Audience) -> Iterator[Conversation]:
    """Yield the branch's last conversations. With none yet, those of the one that it left."""
    here = ctx.checkout
    names, origin = [here.branch if here else ""], here.origin_of(here.branch) if here else None
    names += reversed(origin.former_names) if origin else ()
    own = [each for name in names for each in _last_on(ctx, name)]
    if (
        origin
        and origin.parent
        and not any(e.weight > Weight.REQUEST for e in journal.read_all(ctx, own))
    ):
        before = _last_on(ctx, origin.parent)
        own += [each for each in before if int(each.started_at.timestamp()) <= origin.seconds]
    return (each for each in own if each.id != audience.conversation)


def _last_on(ctx: Context, branch: str) -> Iterator[Conversation]:
    """Yield the last conversations that people had on a branch, or else those of scripts."""
    for scripted in (False, True):
        found = conversations.on_branch(ctx.db, ctx.project, branch, scripted=scripted)
        last = enumerate(islice(found, _PASSED_OVER))
        if kept := [each for at, each in last if each.acted or at < _LOOKED_AT]:
            yield from kept[: 2 * _LOOKED_AT]
            return


def _other_branches(ctx: Context) -> list[Line]:
    lately = islice(conversations.latest(ctx.db, (ctx.project,)), _LATELY)
    names = dict.fromkeys(each.branch for each in lately if not journal.is_trunk(each.branch))
    present = (each for each in names if ctx.checkout and ctx.checkout.tip(each))
    found = filter(None, (_latest_unfinished(ctx, _last_on(ctx, each)) for each in present))
    if not (entries := list(islice((e for e in found if not _was_reset(ctx, e)), _OTHER_BRANCHES))):
        return []
    named = ", ".join(f"{e.conversation.branch} ({one_line(e.goal, 60)})" for e in entries)
    parts = {"Other branches with unfinished work, which memory_journal has": named}
    return [labelled(entries[0].source, "unfinished work on other branches", parts)]


def _was_reset(ctx: Context, entry: Entry) -> bool:
    """Tell whether its work was committed, and yet its branch has no commit of its own."""
    is_empty = ctx.checkout and ctx.checkout.origin_of(entry.conversation.branch).is_empty
    return bool(is_empty and entry.is_committed and not entry.next)


def _left_by_other_projects(ctx: Context) -> Iterator[Line]:
    """Yield the sentences that name this repository, where one of its owner's ended with them."""
    last = next(conversations.latest(ctx.db, (ctx.project,)), None)
    lately = islice(conversations.latest(ctx.db, None), _LATELY)
    since = takewhile(lambda each: not last or each.ended_at > last.ended_at, lately)
    related = (each for each in since if each.head and _owner(each.project) == _owner(ctx.project))
    for entry in journal.read_all(ctx, related if ctx.checkout else ()):
        name = rf"(?i)(?<![\w-]){re.escape(last_part(ctx.project))}(?![\w-])"
        said = sentences(f"{entry.outcome}\n{entry.next}")
        if named := [each for each in said if re.search(name, each)]:
            other = last_part(entry.conversation.project)
            parts = {f"A conversation in {other} ended with": one_line(" ".join(named), 400)}
            yield labelled(entry.source, f"work that was left by {other}", parts)


def _owner(project: str) -> str:
    return project.replace("\\", "/").rpartition("/")[0]


# After a compaction or /clear, a conversation gets its own work back, and nobody else's.


def own_work(ctx: Context, audience: Audience) -> list[Section]:
    found = (conversations.get(ctx.db, each, ctx.project) for each in audience.thread)
    entries = journal.read_all(ctx, filter(None, found))
    # To clear a conversation whose work is finished is to begin something else.
    thread = list(
        takewhile(lambda e: e.conversation.id == audience.conversation or not _is_done(e), entries)
    )
    if not thread or thread[0].source.hidden:
        return []
    plan = next((each.plan for each in thread if each.plan), "")
    reason = "this conversation's own work"
    lines = [line_of(thread[0], reason, plan=_outline(plan, 2 * _LONGEST_PLAN))]
    if thread[0].exchanges and (
        said := _users_words([each for each in thread if each is thread[0] or each.plan])
    ):
        parts = {"The user's words in order, of which the requests may be done": said}
        lines.append(labelled(thread[0].exchanges[0], reason, parts))
    return [Section("## This conversation so far", lines)]


def _is_done(entry: Entry) -> bool:
    return bool(entry.summary or entry.conversation.acted) and not entry.left_work


def _users_words(entries: Sequence[Entry]) -> str:
    """Quote what the user typed. What led to no work is kept longest, since it may set a limit."""
    exchanges = chain.from_iterable(each.exchanges for each in reversed(entries))
    said = {one_line(e.typed, _LONGEST_PROMPT): e for e in exchanges if not e.hidden}
    kept = [each for each in said if _is_phrase(each)]
    by_need = sorted(
        kept, key=lambda e: (not (said[e].acts or said[e].commands), "?" not in e, -len(e))
    )
    for each in by_need:
        if sum(map(len, kept)) > _OWN_WORDS:
            kept.remove(each)
    return "; ".join(f'"{each}"' for each in kept)


def _is_phrase(prompt: str) -> bool:
    """Tell whether a prompt may be more than one word. Some scripts have no spaces."""
    return " " in prompt or not prompt.isascii()


def _outline(plan: str, room: int = _LONGEST_PLAN) -> str:
    """Return a plan whole, or else its headings or its numbered steps."""
    for kept in (r".*", r"(?:#|\d+[.)] ).*", r"#.*"):
        outline = " ".join(filter(None, re.findall(rf"(?m)^{kept}", plan)))
        if 0 < len(outline) <= room:
            return outline
    return shorten(outline or plan, room)


def _listed(items: Sequence[str], most: int, joint: str) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return joint.join(one_line(each, _LONGEST_ITEM) for each in items[:most]) + more
