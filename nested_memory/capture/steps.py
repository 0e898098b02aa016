"""A capture job, one batch of new turns at a time."""

from pathlib import Path
from typing import NamedTuple

import structlog

from nested_memory import memories
from nested_memory.capture import extraction, offline
from nested_memory.capture.offline import Note
from nested_memory.capture.sources import Source, Spool, Transcript
from nested_memory.capture.turns import Turn
from nested_memory.context import Context
from nested_memory.job import Job
from nested_memory.providers import Provider, Rejected
from nested_memory.store import captured, jobs

BATCH_CHARS = 40_000
BATCH_TURNS = 100

_REPORTED_IDS = 100


class _Batch(NamedTuple):
    turns: list[Turn]
    position: int
    full: bool


def step(ctx: Context, provider: Provider, job: Job) -> bool:
    try:
        return _capture_batch(ctx, provider if provider.is_model else None, job)
    except Rejected:
        # The job is about to fail, and no hook asks again for a conversation that has ended.
        while _capture_batch(ctx, None, jobs.get(ctx.db, job.id)):
            pass
        raise


def _capture_batch(ctx: Context, model: Provider | None, job: Job) -> bool:
    source = _source(ctx, job)
    batch = _next_batch(ctx, source)
    if model and any(map(offline.is_substantial, batch.turns)):
        notes = extraction.notes(ctx, model, job, batch.turns)
    else:
        notes = offline.notes(ctx, batch.turns)
    with ctx.db.transaction():
        _store(ctx, job, batch, notes, source.end)
    # After the commit, since a spool is another file. Turns that are read again are recognised.
    source.mark_read(batch.position)
    structlog.get_logger().info("capture.applied", turns=len(batch.turns), notes=len(notes))
    return batch.full


def _source(ctx: Context, job: Job) -> Source:
    if "transcript" in job.args:
        return Transcript(ctx, Path(job.args["transcript"]))
    return Spool(ctx, job.args["conversation"])


def _next_batch(ctx: Context, source: Source) -> _Batch:
    turns: list[Turn] = []
    digests: set[bytes] = set()
    position = characters = 0
    for turn, position in source.unread():
        if not turn or digests.intersection(turn.digests):
            continue
        if not captured.any_known(ctx.db, turn.digests):
            turns.append(turn)
            digests.update(turn.digests)
            characters += len(turn.text)
        if characters >= BATCH_CHARS or len(turns) >= BATCH_TURNS:
            return _Batch(turns, position, full=True)
    return _Batch(turns, position, full=False)


def _store(ctx: Context, job: Job, batch: _Batch, notes: list[Note], end: int) -> None:
    drafts = [memories.clean(note.memory, mentions=note.entities) for note in notes]
    ids = [memory.id for memory in memories.store(ctx.db, drafts)]
    captured.add(ctx.db, (digest for turn in batch.turns for digest in turn.digests))
    result = {
        "turns": job.result.get("turns", 0) + len(batch.turns),
        "captured": job.result.get("captured", 0) + len(ids),
        "by_rule": job.result.get("by_rule", 0) + sum(note.by_rule for note in notes),
        "new_memory_ids": [*job.result.get("new_memory_ids", ()), *ids][-_REPORTED_IDS:],
    }
    total = max(end, batch.position)
    jobs.advance(ctx.db, job.id, done=batch.position, total=total, result=result)
