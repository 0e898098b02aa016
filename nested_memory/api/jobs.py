"""The operations that start jobs and report on them."""

from collections.abc import Iterator
from typing import cast

from nested_memory import tasks, validate, workers
from nested_memory.api.base import Client, Layer
from nested_memory.api.types import CompressReply, JobsReply, StatusReply
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.model import TOP_LAYER
from nested_memory.store import backlog


class JobOperations(Client):
    def compress(self, *, layer: Layer = 1, auto_l4: bool | None = None) -> CompressReply:
        """Ask the worker to distill what is pending in `layer`, and return the job's id at once."""
        from_layer = validate.layer(layer)
        if from_layer == TOP_LAYER:
            raise InvalidInput("layer takes 1, 2 or 3 here: there is no layer above L4.")
        auto_l4 = validate.optional(validate.boolean, auto_l4, "auto_l4")
        with self.context() as ctx:
            if self._is_typed:
                workers.make_way(ctx.settings)
            tasks.enqueue_git(ctx)
            started = [
                tasks.enqueue_compress(ctx, project=project, layer=from_layer, auto_l4=auto_l4)
                for project in _to_compress(ctx, from_layer)
            ]
            workers.ensure_running(ctx.settings, [job.id for job in started if self._is_typed])
            report = workers.report(ctx, started[-1].id)
        reply = CompressReply(job_id=report["job_id"], status=report["status"])
        if report["hint"]:
            reply["hint"] = report["hint"]
        return reply

    def compress_status(self, job_id: str | None = None) -> StatusReply:
        """Return a job's status; with no id, the latest job's."""
        with self.context() as ctx:
            return cast(StatusReply, workers.report(ctx, validate.name(job_id, "job_id") or None))

    def follow(self, job_id: str) -> Iterator[StatusReply]:
        """Yield a job's status repeatedly, until it ends or will not move for 30 seconds."""
        with self.context() as ctx:
            for report in workers.follow(ctx, validate.name(job_id, "job_id")):
                yield cast(StatusReply, report)

    def jobs(self, *, limit: int = 20) -> JobsReply:
        """List the recent jobs of every project, newest first."""
        with self.context() as ctx:
            return {"jobs": workers.recent(ctx, validate.limit(limit))}


def _to_compress(ctx: Context, layer: int) -> list[str | None]:
    """Return the projects in scope that get a job each, ending with the one that is reported."""
    if (scope := ctx.scope()) is None:
        return [None]
    return [each for each in reversed(scope) if backlog.has_any(ctx.db, each, layer)] or [
        ctx.project
    ]
