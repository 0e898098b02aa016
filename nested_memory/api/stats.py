"""The operation that sums up the database."""

from typing import cast

from nested_memory import workers
from nested_memory.api.base import Client
from nested_memory.api.types import StatsReply, WorkerJson
from nested_memory.model import TOP_LAYER
from nested_memory.providers import provider_name
from nested_memory.store import counts, usage, warnings

_BELOW_TOP = range(1, TOP_LAYER)


class StatsOperations(Client):
    def stats(self) -> StatsReply:
        """Return each layer's size and pending count, the worker, tokens spent, and warnings."""
        with self.context() as ctx:
            scope = ctx.scope()
            by_project = counts.by_project(ctx.db, scope)
            pending = {
                str(layer): [count.pending for count in by_project if count.layer == layer]
                for layer in _BELOW_TOP
            }
            worker = cast(WorkerJson, workers.state(ctx))
            return {
                "project": ctx.project or None,
                "layers": {str(layer): n for layer, n in counts.current(ctx.db, scope).items()},
                "pending": {layer: sum(each) for layer, each in pending.items()},
                "most_pending": {layer: max(each, default=0) for layer, each in pending.items()},
                "thresholds": {str(layer): ctx.settings.threshold(layer) for layer in _BELOW_TOP},
                "worker": worker,
                # A service has an environment of its own, so the worker knows best.
                "provider": worker.get("provider") or provider_name(ctx.settings),
                "tokens": {
                    "today": usage.spent(ctx.db, ctx.today()),
                    "daily_budget": ctx.settings.daily_tokens,
                },
                "warnings": [*ctx.notices, *warnings.messages(ctx.db, ctx.scope())],
            }
