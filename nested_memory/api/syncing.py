"""The operations that keep one person's machines in step."""

from typing import NotRequired, TypedDict

from nested_memory import actors, tasks, validate, workers
from nested_memory.api.base import Client
from nested_memory.context import Context
from nested_memory.job import JobArgs
from nested_memory.sharing.sync import joining, policy
from nested_memory.store import sync as sync_store
from nested_memory.store import tombstones


class SyncPreview(TypedDict):
    remote: str
    first: bool
    """Whether this machine has yet to sync with that remote."""
    leaving: dict[str, int]
    """How many memories of each project travel. Counted only for a first sync or on request."""
    staying: dict[policy.Reason, int]


class SyncReply(TypedDict):
    job_id: str
    status: str
    hint: NotRequired[str]


class SyncOperations(Client):
    def sync_preview(self, remote: str | None = None, *, count: bool = True) -> SyncPreview:
        """Return what a sync with `remote`, or else the remembered one, lets leave this machine."""
        with self.context() as ctx:
            url = joining.resolve(ctx, _remote(remote))
            first = joining.is_new(ctx, url)
            leaving, staying = policy.census(ctx) if count or first else ({}, {})
        return {"remote": url, "first": first, "leaving": {**leaving}, "staying": {**staying}}

    def sync(self, remote: str | None = None, *, purge: bool = False) -> SyncReply:
        """Remember `remote`, a git URL or path, and ask the worker to sync with it.

        With `purge`, the remote's history is replaced by one commit that holds no forgotten text.
        """
        args: JobArgs = {"purge": True} if validate.boolean(purge, "purge") else {}
        with self.context() as ctx:
            if joining.is_new(ctx, url := joining.resolve(ctx, _remote(remote))):
                actors.require_user(ctx.actor, "send memories to a new remote")
            joining.join(ctx, url)
            job = tasks.enqueue(ctx, "sync", project=None, args=args)
            workers.wake(ctx)
            report = workers.report(ctx, job.id)
        reply = SyncReply(job_id=job.id, status=report["status"])
        if report["hint"]:
            reply["hint"] = report["hint"]
        return reply

    def stop_sync(self) -> None:
        """Forget the remote. Every memory stays, here and there."""
        with self.context() as ctx:
            joining.leave(ctx)


def start_if_due(ctx: Context) -> None:
    """Launch a worker after a change that enqueues no job, so that the change travels soon."""
    if policy.is_due(ctx):
        workers.ensure_running(ctx.settings)


def start_after_forget(ctx: Context) -> None:
    """Have the worker take forgotten text out of the remote, even if it syncs only on request."""
    if sync_store.remote(ctx.db) and tombstones.in_remote(ctx.db):
        tasks.enqueue(ctx, "sync", project=None, args={})
        workers.wake(ctx)
    else:
        start_if_due(ctx)


def _remote(value: object) -> str | None:
    return None if value is None else validate.text(value, "remote", limit=2_000)
