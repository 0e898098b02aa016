"""What a job is: a piece of work that the worker does in steps."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, TypedDict

from nested_memory.model import iso, new_id, utc_now

Kind = Literal["compress", "capture", "learn", "git", "embed", "backup", "sync", "scrub"]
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
    by_rule: int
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
