"""The `jobs` table, which is the ledger, and each job's events."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import datetime

from nested_memory.errors import InvalidInput, NotFound
from nested_memory.job import Job, Kind
from nested_memory.model import Json, Scope
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time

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
        raise InvalidInput(f"The id {job_id!r} is ambiguous: several start so. Give more of it.")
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
