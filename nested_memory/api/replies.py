"""Build the API's replies."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import cast

from nested_memory import validate
from nested_memory.api.types import (
    AddReply,
    ConversationJson,
    EntityJson,
    EntryJson,
    ForgetPreview,
    ForgetReply,
    GetReply,
    JournalReply,
    ListReply,
    MemoryJson,
    ReviewItemJson,
    SearchReply,
    SharedFileJson,
    TellingJson,
    ToldLineJson,
    UpdateReply,
    WriteReply,
)
from nested_memory.context import Context
from nested_memory.memories import forgetting, journal, steering, visibility
from nested_memory.memories.forgetting import Forgotten, Plan
from nested_memory.memories.journal import Entry
from nested_memory.memories.writing import Written
from nested_memory.model import DONE, Entity, Memory, iso
from nested_memory.repository.projects import GLOBAL_NAME
from nested_memory.search.query import Hit, Results
from nested_memory.store import conversations, copies, hookstate, lineage, sync, told, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store import projects as project_store
from nested_memory.store.connection import Database, to_db_time
from nested_memory.store.review import Step
from nested_memory.text.display import one_line, shorten, trimmed

_SIMILAR_CHARACTERS = 300
_NAMED_COPIES = _SAMPLE_SIZE = _CANDIDATES = 10
_OPENING_CHARS = 200
_ENTRY_CHARACTERS, _PLAN_CHARACTERS, _ENTRY_FILES = 800, 8_000, 30


def public(memory: Memory) -> MemoryJson:
    """Return a memory as every reply gives it."""
    return cast(MemoryJson, memory.to_json())


def entity(named: Entity) -> EntityJson:
    return {"name": named.name, "type": named.type}


def added(ctx: Context, written: Written, similar: list[Memory]) -> AddReply:
    memory = written.memory
    reply = AddReply(id=memory.id, layer=memory.layer, project=memory.project or None)
    _add_remarks(reply, written)
    if similar:
        reply["similar"] = [
            shortened(each, _SIMILAR_CHARACTERS) for each in as_they_stand(ctx, similar)
        ]
    return reply


def updated(ctx: Context, written: Written) -> UpdateReply:
    reply = cast(UpdateReply, as_it_stands(ctx, written.memory))
    _add_remarks(reply, written)
    return reply


def found(ctx: Context, results: Results, *, explain: bool) -> SearchReply:
    reply: SearchReply = {"results": as_they_stand(ctx, [hit.memory for hit in results.hits])}
    if explain:
        reply["results"] = list(map(_explained, reply["results"], results.hits))
    if results.elsewhere:
        reply["other_projects"] = [name or GLOBAL_NAME for name in results.elsewhere]
        reply["hint"] = "Nothing matches in this project, but another has a match. Try project all."
    return reply


def page(ctx: Context, memories: list[Memory], limit: int) -> ListReply:
    """Return the first `limit` of `memories`, with a cursor if there are more."""
    cursor = None
    if len(memories) > limit:
        created_at, seq = memory_store.position(memories[limit - 1])
        cursor = f"{to_db_time(created_at)}~{seq}"
    return {"results": as_they_stand(ctx, memories[:limit]), "next_cursor": cursor}


def read_cursor(value: object, field: str) -> memory_store.Position:
    created_at, _, seq = str(value).partition("~")
    try:
        return datetime.fromisoformat(created_at), validate.integer(seq, field, 0, 2**53)
    except ValueError:
        raise validate.error(field, "the next_cursor of an earlier page", value) from None


def detail(ctx: Context, memory: Memory) -> GetReply:
    db = ctx.db
    reply = cast(GetReply, with_holds(ctx, memory))
    reply["sources"] = as_they_stand(ctx, lineage.sources(db, memory.id))
    reply["derived"] = as_they_stand(ctx, lineage.derived(db, memory.id))
    reply["history"] = as_they_stand(ctx, lineage.versions(db, memory))
    if memory.digested_at:
        reply["digested_at"] = iso(memory.digested_at)
    if mentioned := memory_store.entities_of(db, memory.seq):
        reply["entities"] = [entity(each) for each in mentioned]
    return reply


def entries(ctx: Context, found: Iterable[Entry], limit: int) -> JournalReply:
    listed = list(islice(found, limit + 1))
    reply: JournalReply = {"entries": [_entry(ctx, e, _ENTRY_CHARACTERS) for e in listed[:limit]]}
    if listed[limit:]:
        reply["hint"] = f"Only the latest {limit} are listed. Give `since` or `until` for others."
    return reply


def conversation(ctx: Context, entry: Entry) -> JournalReply:
    exchanges = [public(each) for each in entry.exchanges]
    return {"entries": [_entry(ctx, entry, _PLAN_CHARACTERS)], "exchanges": exchanges}


def _entry(ctx: Context, entry: Entry, characters: int) -> EntryJson:
    held = entry.conversation
    return {
        "conversation": held.id,
        "started_at": iso(held.started_at),
        "ended_at": iso(held.ended_at),
        "branch": held.branch,
        "project": held.project or None,
        "goal": entry.goal,
        "outcome": trimmed(entry.outcome, characters),
        "next": shorten(entry.next, characters),
        "plan": shorten(entry.plan, characters),
        "done": entry.todos(DONE),
        "unfinished": journal.is_unfinished(ctx, entry),
        "files": entry.files[:_ENTRY_FILES],
        "commits": entry.commits,
        "references": entry.references,
    }


def forgotten(ctx: Context, result: Forgotten) -> ForgetReply:
    plan = result.plan
    reply: ForgetReply = {"forgotten": [each.id for each in plan.deleted]}
    notes = []
    if trimmed := [rest.id for rest in plan.cuts.values() if rest]:
        reply["trimmed"] = trimmed
    if result.kept:
        reply["kept"] = [each.id for each in result.kept]
        notes.append("Read those that were kept, and forget any that says it in other words.")
    if not result.scrubbed:
        notes.append(
            "The text may linger in the file or a backup. `nmem doctor --repair` clears it."
        )
    if tombstones.in_remote(ctx.db) and sync.remote(ctx.db):
        notes.append("The worker now takes it out of the sync remote's history.")
    if plan.deleted and (theirs := users_copies(ctx, plan)):
        reply["copies"] = theirs
        notes.append(f"These are your own, and may still hold the text: {', '.join(theirs)}.")
    if notes:
        reply["hint"] = " ".join(notes)
    return reply


def not_yet_forgotten(ctx: Context, others: Sequence[Memory]) -> ForgetReply:
    return {
        "forgotten": [],
        "would_also_forget": as_they_stand(ctx, others),
        "hint": "Nothing was deleted. These were distilled from it and would go too. Show them to "
        "the user, and if they agree, call again with confirm.",
    }


def users_copies(ctx: Context, plan: Plan) -> list[str]:
    """Name the exports, backups and transcripts that may hold the text, which we do not touch."""
    affected = [*plan.deleted, *plan.trimmed]
    made = copies.users_copies(ctx.db, min((each.seq for each in affected), default=2**62))
    sources = [f"the transcript of {each.source}" for each in affected if each.is_exchange]
    present = [each for each in made if not os.path.isabs(each) or os.path.exists(each)]
    return [*present, *dict.fromkeys(sources)][:_NAMED_COPIES]


def shortened(memory: MemoryJson, characters: int) -> MemoryJson:
    """Cut a memory's content to length, and mark it if that removed any."""
    if len(memory["content"]) <= characters:
        return memory
    return {**memory, "content": memory["content"][:characters] + "…", "truncated": True}


def as_they_stand(ctx: Context, memories: Sequence[Memory]) -> list[MemoryJson]:
    """Return the memories as they stand in the context's checkout."""
    return [public(each) for each in visibility.as_seen(ctx, memories)]


def as_it_stands(ctx: Context, memory: Memory) -> MemoryJson:
    return as_they_stand(ctx, [memory])[0]


def with_holds(ctx: Context, memory: Memory) -> MemoryJson:
    """Return a memory as it stands, and for a reminder what has come of it."""
    reply = as_it_stands(ctx, memory)
    if memory.before and memory.has_authority:
        with hookstate.opened(ctx.settings.db) as state:
            reply["held"], reply["followed"] = told.holds(state, memory.id)
    return reply


def _explained(result: MemoryJson, hit: Hit) -> MemoryJson:
    shares = {name: round(share, 3) for name, share in hit.reasons.items()}
    return {**result, "score": round(hit.score, 3), "explain": shares}


def _add_remarks(reply: WriteReply, written: Written) -> None:
    if written.redacted:
        reply["redacted"] = list(written.redacted)
    if written.disputed:
        reply["awaits_user"] = list(written.disputed)
        reply["hint"] = (
            "The user's own rule holds until they agree in `nmem review`. If they asked for the "
            "change, it takes effect once their words, given as `quote`, are found in this turn."
        )


def forget_preview(ctx: Context, targets: Sequence[Memory]) -> ForgetPreview:
    """Describe what forgetting these memories would delete."""
    plan = forgetting.plan(ctx, targets)
    doomed = plan.deleted
    # The last memory of each stretch, so that the sample shows every part of the selection.
    size = min(_SAMPLE_SIZE, len(doomed))
    sample = [doomed[(n + 1) * len(doomed) // size - 1] for n in range(size)]
    return {
        "dry_run": True,
        "count": len(doomed),
        "selected": [each.id for each in targets],
        "derived": [each.id for each in doomed[len(targets) :]],
        "trimmed": [each.id for each in plan.trimmed],
        "remainders": [rest.content for rest in plan.cuts.values() if rest][:_SAMPLE_SIZE],
        "damaged_copies": list(map(str, plan.damaged_copies(ctx.db.path))),
        "shared_files": _shared_files(ctx, {each.id for each in doomed}),
        "pinned": sum(each.pinned and each.current for each in doomed),
        "projects": dict(Counter(each.project or GLOBAL_NAME for each in doomed)),
        "sample": as_they_stand(ctx, sample),
    }


def logged_conversation(ctx: Context, state: Database, conversation_id: str) -> ConversationJson:
    logged = told.conversation(state, conversation_id)
    first = conversations.first_exchange(ctx.db, conversation_id)
    return {
        "id": logged.id,
        "project": renamed(ctx, logged.project) or None,
        "at": iso(logged.at),
        "opening": one_line(first.typed, _OPENING_CHARS) if first else "",
        "chars": logged.chars,
        "memories": logged.memories,
        "recalls": logged.recalls,
    }


def telling(ctx: Context, logged: told.Telling, steps: dict[str, Step]) -> TellingJson:
    return {
        "event": logged.kind,
        "agent": logged.agent or None,
        "at": iso(logged.at),
        "chars": logged.chars,
        "times": logged.times,
        "text": logged.text,
        "told": [line for each in logged.entries if (line := _told_line(ctx, each, steps))],
    }


def _told_line(ctx: Context, entry: told.Entry, steps: dict[str, Step]) -> ToldLineJson | None:
    found = memory_store.get(ctx.db, entry.memory_id)
    if found is None:
        return None
    step = steps.get(found.id)
    return ToldLineJson(
        **with_holds(ctx, found),
        reason=entry.reason,
        chars=entry.chars,
        whole=bool(entry.whole),
        undo=step.action if step else None,
    )


def by_id(ctx: Context, memory_id: str) -> MemoryJson:
    return as_it_stands(ctx, memory_store.find(ctx.db, memory_id))


def _shared_files(ctx: Context, ids: set[str]) -> list[str]:
    from nested_memory.transfer import team

    shared = team.scan(ctx.checkout.root) if ctx.checkout else ()
    return [each.path for each in shared if each.mark and each.mark.id in ids]


def review_item(ctx: Context, item: steering.Item) -> ReviewItemJson:
    question = steering.QUESTIONS[item.kind]
    if item.kind == "shared" and ctx.checkout:
        from nested_memory.transfer import team

        changes = team.plan_update(ctx, ctx.checkout, within=Path(item.text))
        question += "".join(f" That would {each.action} {each.path}." for each in changes)
    return {
        "id": item.id,
        "kind": item.kind,
        "question": question,
        "text": item.text,
        "memories": [by_id(ctx, each.id) for each in (item.memory, item.other) if each],
        "choices": {str(name): label for name, label in steering.CHOICES[item.kind].items()},
        "draft": item.draft,
    }


def worth_sharing(ctx: Context, files: Sequence[SharedFileJson]) -> list[MemoryJson]:
    from nested_memory.transfer import team

    shared = {each["id"] for each in files}
    newest = [
        memory
        for layer in (2, 3)
        for memory in memory_store.newest(ctx.db, (ctx.project,), layer=layer, limit=_CANDIDATES)
        if memory.id not in shared and not memory.guess
    ]
    here = visibility.as_seen(ctx, newest)
    return [public(each) for each in here if not team.why_not_shared(ctx, each)]


def renamed(ctx: Context, project: str) -> str:
    alias = None if project_store.exists(ctx.db, project) else project_store.alias(ctx.db, project)
    return alias.project if alias else project
