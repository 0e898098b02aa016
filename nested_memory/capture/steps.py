"""A capture job, one batch of new turns at a time."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from nested_memory.capture import extraction, offline
from nested_memory.capture.offline import Note
from nested_memory.capture.sources import Source, Spool, Transcript
from nested_memory.capture.turns import Turn
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.job import Job
from nested_memory.memories import writing
from nested_memory.model import Json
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
    """Its args name one `transcript`, one spooled `conversation`, or files to `backfill`."""
    try:
        return _capture_batch(ctx, provider if provider.is_model else None, job)
    except Rejected:
        # The job fails. A backfill can be run again, but no hook returns to an ended conversation.
        while "backfill" not in job.args and _capture_batch(ctx, None, jobs.get(ctx.db, job.id)):
            pass
        raise


def _capture_batch(ctx: Context, model: Provider | None, job: Job) -> bool:
    sources = _sources(ctx, job)
    # A job that is taken up again after its last batch looks at its last source once more.
    finished = min(job.result.get("finished", 0), len(sources) - 1)
    source = sources[finished]
    batch = _next_batch(ctx, source)
    if model and any(map(offline.is_substantial, batch.turns)):
        notes = extraction.notes(ctx, model, job, batch.turns)
    else:
        notes = offline.notes(ctx, batch.turns)
    sizes = [each.size() for each in sources]
    done = sum(sizes[:finished]) + max(batch.position, 0 if batch.full else sizes[finished])
    with ctx.db.transaction():
        result = _result(job, batch, notes, _store(ctx, batch, notes))
        jobs.advance(ctx.db, job.id, done=done, total=max(done, sum(sizes)), result=result)
    # After the commit, since a spool is another file. Turns that are read again are recognised.
    source.mark_read(batch.position)
    structlog.get_logger().info("capture.applied", turns=len(batch.turns), notes=len(notes))
    return batch.full or finished + 1 < len(sources)


def _sources(ctx: Context, job: Job) -> list[Source]:
    if "conversation" in job.args:
        return [Spool(ctx, job.args["conversation"])]
    paths = job.args.get("backfill") or [job.args["transcript"]]
    return [Transcript(ctx, Path(path)) for path in paths]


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


def _store(ctx: Context, batch: _Batch, notes: list[Note]) -> list[str]:
    captured.add(ctx.db, (digest for turn in batch.turns for digest in turn.digests))
    drafts = []
    for note in notes:
        with suppress(InvalidInput):  # Nothing is left of it, which must not stop the rest.
            drafts.append(writing.clean(note.memory, mentions=note.entities))
    return [memory.id for memory in writing.store(ctx.db, drafts)]


def _result(job: Job, batch: _Batch, notes: list[Note], ids: list[str]) -> Json:
    counts = {
        "finished": not batch.full,
        "turns": len(batch.turns),
        "captured": len(ids),
        "by_rule": sum(note.by_rule for note in notes),
    }
    before: Json = dict(job.result)
    totals = {name: before.get(name, 0) + count for name, count in counts.items()}
    listed = [*job.result.get("new_memory_ids", ()), *ids][-_REPORTED_IDS:]
    return {**totals, "new_memory_ids": listed}
