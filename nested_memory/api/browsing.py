"""The reads behind our own screens, which need more than the public replies hold. Not public."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime

from nested_memory import validate, workers
from nested_memory.api.base import Client
from nested_memory.context import Context
from nested_memory.job import JobJson
from nested_memory.model import Entity, Memory, Scope
from nested_memory.store import browsing, counts, entities, jobs, lineage, projects, usage
from nested_memory.store import memories as memory_store
from nested_memory.store.browsing import Notes, Side
from nested_memory.store.counts import Count
from nested_memory.store.memories import position

__all__ = ["Browser", "Count", "Notes", "Side", "browse", "position"]


@contextmanager
def browse(client: Client) -> Iterator["Browser"]:
    """Yield a browser over one snapshot of what the client's project sees."""
    with client.context() as ctx, ctx.db.snapshot():
        yield Browser(ctx, ctx.scope(client._project))


@dataclass(frozen=True)
class Browser:
    ctx: Context
    scope: Scope

    def find(self, memory_id: str) -> Memory:
        """Return the memory whose id starts so."""
        return memory_store.find(self.ctx.db, validate.name(memory_id, "id"), self.scope)

    def latest(self, memory_id: str) -> Memory:
        """Return that memory's last successor, or the memory itself if it is current."""
        return lineage.latest(self.ctx.db, self.find(memory_id).id)

    def existing(self, memory_ids: Sequence[str]) -> list[Memory]:
        """Return those of these memories that have not been forgotten."""
        return [found for each in memory_ids if (found := memory_store.get(self.ctx.db, each))]

    def versions(self, memory: Memory) -> list[Memory]:
        return lineage.versions(self.ctx.db, memory)

    def linked(self, memory: Memory, side: Side, limit: int, offset: int = 0) -> list[Memory]:
        return browsing.linked(self.ctx.db, memory.id, side, limit, offset)

    def count_linked(self, memory: Memory, side: Side) -> int:
        return browsing.count_linked(self.ctx.db, memory.id, side)

    def notes_behind(self, memory_ids: Sequence[str], limit: int | None) -> Notes:
        return browsing.notes_behind(self.ctx.db, memory_ids, limit)

    def entities_of(self, memory: Memory) -> list[Entity]:
        return entities.of(self.ctx.db, memory.seq)

    def entity_types(self) -> list[str]:
        return browsing.entity_types(self.ctx.db)

    def mentioning(self, name: str, limit: int, offset: int) -> list[Memory]:
        return browsing.mentioning(self.ctx.db, self.scope, name, limit, offset)

    def projects(self) -> list[str]:
        return projects.names(self.ctx.db)

    def counts(self) -> list[Count]:
        return counts.by_project(self.ctx.db, self.scope)

    def dated_between(self, start: datetime, end: datetime) -> dict[int, int]:
        return browsing.dated_between(self.ctx.db, self.scope, start, end)

    def tokens_spent(self, day: date) -> int:
        return usage.spent(self.ctx.db, day)

    def ledger(self) -> list[JobJson]:
        """Return every job that is kept, newest first."""
        return workers.recent(self.ctx, jobs.KEPT_JOBS)
