"""A capture job, one batch of new exchanges at a time. It never calls a model."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import structlog

from nested_memory.capture import (
    auto_memory,
    commands,
    exchanges,
    recording,
    subagents,
    withholding,
)
from nested_memory.capture.exchanges import Exchange
from nested_memory.capture.placing import Places
from nested_memory.capture.sources import Source, Spool, Transcript
from nested_memory.context import Context
from nested_memory.job import Job, JobResult
from nested_memory.store import conversations, jobs
from nested_memory.store import memories as memory_store

BATCH_CHARS = 400_000
BATCH_EXCHANGES = 200

_REPORTED_IDS = 100


class _Batch(NamedTuple):
    exchanges: list[Exchange]
    full: bool


def step(ctx: Context, job: Job) -> bool:
    """Capture one `transcript`, one spooled `conversation`, or the files of a `backfill`."""
    sources = _sources(ctx, job)
    # A job that is taken up again after its last batch looks at its last source once more.
    finished = min(job.result.get("finished", 0), len(sources) - 1)
    source = sources[finished]
    batch = _next_batch(source)
    withholding.withhold_pauses(ctx.db, source.path if isinstance(source, Transcript) else None)
    launched = source.launch_folder() if isinstance(source, Transcript) else ""
    places = Places(ctx, launched, is_named=job.args.get("named", False))
    placed = [(here, each) for each in batch.exchanges if (here := places.admit(each))]
    position = batch.exchanges[-1].end if batch.exchanges else 0
    sizes = [each.size() for each in sources]
    done = sum(sizes[:finished]) + max(position, 0 if batch.full else sizes[finished])
    with ctx.db.transaction():
        turns, ids = 0, list[str]()
        for here, run in groupby(placed, key=itemgetter(0)):
            read = [each for _, each in run]
            new_turns, new_ids = recording.record(here, read, job.args)
            commands.learn(here, (event for each in read for event in each.work))
            turns, ids = turns + new_turns, ids + new_ids
        result = _result(job.result, turns, ids, finished=not batch.full)
        if conversation := _waiting(ctx, job, ids):
            result["conversation"] = conversation
        jobs.advance(ctx.db, job.id, done=done, total=max(done, sum(sizes)), result=result)
    # After the commit, since a spool is another file. Turns that are read again are recognised.
    answered = max((each.end for each in batch.exchanges if each.reply), default=0)
    source.mark_read(position, answered=answered)
    if isinstance(source, Transcript) and not batch.full:
        subagents.learn(ctx, source.path, places.of)
    if folder := job.args.get("folder"):
        auto_memory.follow(ctx, folder)
    structlog.get_logger().info("capture.applied", turns=turns, notes=len(ids))
    return batch.full or finished + 1 < len(sources)


def _sources(ctx: Context, job: Job) -> list[Source]:
    if "conversation" in job.args:
        return [Spool(ctx, job.args["conversation"])]
    paths = job.args.get("backfill") or [job.args["transcript"]]
    return [Transcript(ctx, Path(path)) for path in paths]


def _next_batch(source: Source) -> _Batch:
    taken: list[Exchange] = []
    characters = 0
    for exchange in exchanges.group(source.unread()):
        taken.append(exchange)
        characters += sum(len(turn.text) for turn in exchange.turns)
        if exchange.reply and (characters >= BATCH_CHARS or len(taken) >= BATCH_EXCHANGES):
            return _Batch(taken, full=True)
    return _Batch(taken, full=False)


def _waiting(ctx: Context, job: Job, new_ids: list[str]) -> str:
    """Return the conversation's id if any of it is pending."""
    stored = memory_store.get(ctx.db, new_ids[-1]) if new_ids else None
    named = job.args.get("conversation") or job.args.get("session", "")
    conversation = stored.conversation if stored else named
    return conversation if conversations.first_pending(ctx.db, conversation) else ""


def _result(before: JobResult, turns: int, ids: list[str], *, finished: bool) -> JobResult:
    captured = before.get("captured", 0) + len(ids)
    return {
        "finished": before.get("finished", 0) + finished,
        "turns": before.get("turns", 0) + turns,
        "captured": captured,
        "by_rule": captured,
        "new_memory_ids": [*before.get("new_memory_ids", ()), *ids][-_REPORTED_IDS:],
    }
