"""Jobs: work that the worker does in steps, the ledger that records it, and its cost."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime, timedelta
from typing import Literal, TypedDict

from nested_memory.errors import AmbiguousId, InvalidInput, NotFound
from nested_memory.model import Json, Scope, iso, new_id, utc_now
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time

Kind = Literal["compress", "capture", "learn", "habits", "git", "embed", "backup", "sync", "scrub"]
JobStatus = Literal["queued", "running", "done", "failed"]

WaitReason = Literal["outage", "rate_limit", "budget", "storage"]
"""What sent a job back to the queue."""

LONGEST_WAIT = timedelta(hours=26)
"""No job is told to wait longer, not even for the end of a 25-hour day."""


class JobArgs(TypedDict, total=False):
    """What a job was asked to do. Each kind uses its own keys."""

    # compress
    layer: int
    auto_l4: bool | None
    # capture takes one of these: a transcript's path, a spooled conversation's id, or many paths
    transcript: str
    conversation: str
    backfill: list[str]
    session: str
    folder: str
    branch: str
    head: str
    """The commit that was checked out."""
    ended: bool
    named: bool
    """A setting names the project, so it stays the same in whatever folder a turn was typed."""
    # learn takes `conversation`
    # git
    checkout: str
    """The root of the worktree."""
    # sync
    purge: bool


class JobCounts(TypedDict, total=False):
    """What a job has done so far. Each kind uses its own keys."""

    # compress
    compressed: int
    cascaded: int
    created: int
    confirmed: int
    superseded: int
    reconciled: int
    promoted: int
    set_aside: int
    asked_again: int
    refused: int
    # capture
    finished: int
    turns: int
    captured: int
    conversation: str
    """The conversation, if any of it waits to be distilled."""
    # sync: how many were `sent`, `received` and `forgotten`, and the `conflicts`
    synced: dict[str, int]


class JobResult(JobCounts, total=False):
    """All that a job records of its work: ids and counts, never a memory's text."""

    new_memory_ids: list[str]
    hint: str
    cascades: list[list[str | int]]
    """Each project and layer that a compress job has begun to cascade into."""
    fetched: bool
    """Whether a sync job has fetched since its last push lost a race."""


class Progress(TypedDict):
    done: int
    total: int


class Tokens(TypedDict):
    input: int
    output: int


class JobJson(TypedDict):
    """The public form of a job."""

    job_id: str
    kind: Kind
    project: str | None
    args: JobArgs
    status: JobStatus
    progress: Progress
    tokens: Tokens
    created_at: str
    due_at: str | None
    finished_at: str | None
    waits_for: WaitReason | None
    error: str | None
    hint: str | None


@dataclass(frozen=True, kw_only=True)
class Job:
    """A row of the ledger."""

    kind: Kind
    id: str = field(default_factory=new_id)
    project: str | None = None
    """None covers every project."""
    args: JobArgs = field(default_factory=lambda: JobArgs())
    automatic: bool = False
    """A threshold or a schedule asked for it, and no person did."""
    status: JobStatus = "queued"
    done: int = 0
    total: int = 0
    result: JobResult = field(default_factory=lambda: JobResult())
    error: str | None = None
    hint: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    created_at: datetime = field(default_factory=utc_now)
    due_at: datetime | None = None
    finished_at: datetime | None = None
    wait_reason: WaitReason | None = None
    retries: int = 0
    """Failed tries since it last made progress."""
    crashes: int = 0
    """Workers that have died in a row inside its steps."""
    stepping: bool = False

    @property
    def finished(self) -> bool:
        return self.status in ("done", "failed")

    def due(self, now: datetime) -> bool:
        """Return whether the job has no more waiting to do."""
        # A time beyond the longest wait was set by a clock that has since been put right.
        return self.due_at is None or not now < self.due_at <= now + LONGEST_WAIT

    def to_json(self) -> JobJson:
        return {
            "job_id": self.id,
            "kind": self.kind,
            "project": self.project,
            "args": self.args,
            "status": self.status,
            "progress": {"done": self.done, "total": self.total},
            "tokens": {"input": self.input_tokens, "output": self.output_tokens},
            "created_at": iso(self.created_at),
            "due_at": iso(self.due_at) if self.due_at else None,
            "finished_at": iso(self.finished_at) if self.finished_at else None,
            "waits_for": self.wait_reason,
            "error": self.error,
            "hint": self.hint or self.result.get("hint"),
        }


# The `jobs` table, which is the ledger, and each job's events.


KEPT_JOBS = 500
KEPT_EVENTS = 50

_FIELDS = [field.name for field in fields(Job)]


def insert(db: Database, job: Job) -> None:
    db.execute(
        f"INSERT INTO jobs ({', '.join(_FIELDS)}) VALUES ({placeholders(_FIELDS)})",
        [_encode(getattr(job, name)) for name in _FIELDS],
    )


def update(db: Database, job_id: str, **changes: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in changes)
    values = [_encode(value) for value in changes.values()]
    db.execute(f"UPDATE jobs SET {assignments} WHERE id = ?", (*values, job_id))


def advance(
    db: Database, job_id: str, *, done: int, total: int, result: Mapping[str, object]
) -> None:
    """Record progress, in the transaction that made it, and reset the retries and crashes."""
    with db.transaction():
        db.execute(
            "UPDATE jobs SET crashes = 0, retries = 0 WHERE id = ? AND done < ?", (job_id, done)
        )
        update(db, job_id, done=done, total=total, result=result)


def add_tokens(db: Database, job_id: str, input_tokens: int, output_tokens: int) -> None:
    db.execute(
        """UPDATE jobs SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ?
           WHERE id = ?""",
        (input_tokens, output_tokens, job_id),
    )


def get(db: Database, job_id: str) -> Job:
    """Return the job that has this id, or the only one whose id starts so."""
    if not job_id:
        raise InvalidInput("job_id is blank. It takes a job's id, or the start of one.")
    matches = _select(db, "WHERE id BETWEEN ? AND ? LIMIT 2", (job_id, job_id + "\U0010ffff"))
    if not matches:
        raise NotFound(f"No job has the id {job_id!r}. `nmem jobs` lists the recent ones.")
    if len(matches) > 1:
        raise AmbiguousId(job_id)
    return matches[0]


def recent(db: Database, limit: int) -> list[Job]:
    """Return the last jobs, newest first."""
    return _select(db, "ORDER BY seq DESC LIMIT ?", (limit,))


def latest(db: Database, scope: Scope, kinds: Sequence[Kind]) -> Job | None:
    """Return the newest job of these kinds on these projects' memories."""
    condition, parameters = in_scope(scope)
    clauses = f"WHERE kind IN ({placeholders(kinds)}) AND (project IS NULL OR {condition})"
    newest = _select(db, f"{clauses} ORDER BY seq DESC LIMIT 1", [*kinds, *parameters])
    return next(iter(newest), None)


def unfinished(db: Database) -> list[Job]:
    """Return the queued and running jobs, oldest first."""
    return _select(db, "WHERE finished_at IS NULL ORDER BY seq")


def unfinished_on(db: Database, kind: Kind, project: str | None) -> list[Job]:
    """Return the unfinished jobs of a kind that share memories with `project`, oldest first."""
    return _select(
        db,
        """WHERE finished_at IS NULL AND kind = ?
               AND (project = ? OR project IS NULL OR ? IS NULL) ORDER BY seq""",
        (kind, project, project),
    )


def first_waiting(db: Database) -> Job | None:
    """Return the oldest job that waits to be retried."""
    clauses = "WHERE finished_at IS NULL AND wait_reason IS NOT NULL ORDER BY seq LIMIT 1"
    return next(iter(_select(db, clauses)), None)


def any_unfinished(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM jobs WHERE finished_at IS NULL"))


def finished_between(db: Database, start: datetime, end: datetime) -> list[Job]:
    """Return the jobs that finished in this period, last first."""
    return _select(
        db,
        "WHERE finished_at BETWEEN ? AND ? ORDER BY finished_at DESC, seq DESC",
        (to_db_time(start), to_db_time(end)),
    )


def prune(db: Database, *, but_for: str) -> None:
    """Drop the oldest finished jobs, with their events. The one just finished may be any age."""
    db.execute(
        """DELETE FROM jobs WHERE seq IN (
               SELECT seq FROM jobs WHERE finished_at IS NOT NULL AND id != ?
               ORDER BY seq DESC LIMIT -1 OFFSET ?)""",
        (but_for, KEPT_JOBS - 1),
    )


def add_event(db: Database, job_id: str, event: Json) -> None:
    with db.transaction():
        db.execute(
            "INSERT INTO job_events (job_id, event) VALUES (?, ?)",
            (job_id, json.dumps(event, default=str)),
        )
        db.execute(
            """DELETE FROM job_events WHERE seq IN (
                   SELECT seq FROM job_events WHERE job_id = ?
                   ORDER BY seq DESC LIMIT -1 OFFSET ?)""",
            (job_id, KEPT_EVENTS),
        )


def events(db: Database, job_id: str) -> list[Json]:
    """Return a job's events, oldest first."""
    sql = "SELECT event FROM job_events WHERE job_id = ? ORDER BY seq"
    return [json.loads(event) for event in db.column(sql, (job_id,))]


def _select(db: Database, clauses: str, parameters: Sequence[object] = ()) -> list[Job]:
    return [_decode(row) for row in db.execute(f"SELECT * FROM jobs {clauses}", parameters)]


def _encode(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value)
    return to_db_time(value) if isinstance(value, datetime) else value


def _decode(row: sqlite3.Row) -> Job:
    values = {name: row[name] for name in _FIELDS}
    for column in ("args", "result"):
        values[column] = json.loads(row[column])
    for column in ("automatic", "stepping"):
        values[column] = bool(row[column])
    for column in ("created_at", "due_at", "finished_at"):
        values[column] = row[column] and datetime.fromisoformat(row[column])
    return Job(**values)


# The `usage` table: model calls and tokens for each local day.


def add_usage(db: Database, day: date, calls: int, input_tokens: int, output_tokens: int) -> None:
    db.execute(
        """INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT (day) DO UPDATE SET
               calls = calls + excluded.calls,
               input_tokens = input_tokens + excluded.input_tokens,
               output_tokens = output_tokens + excluded.output_tokens""",
        (day.isoformat(), calls, input_tokens, output_tokens),
    )


def tokens_spent(db: Database, day: date) -> int:
    """Return the tokens spent on a local day."""
    sql = "SELECT input_tokens + output_tokens FROM usage WHERE day = ?"
    return db.value(sql, (day.isoformat(),)) or 0
