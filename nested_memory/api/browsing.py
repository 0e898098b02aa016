"""The reads behind our own screens, which need more than the public replies hold. Not public."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime

from nested_memory import validate, workers
from nested_memory.api import NestedMemory
from nested_memory.api.client import read_tags
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.inject import briefing
from nested_memory.inject.selection import Audience, Injection
from nested_memory.memories import steering, visibility
from nested_memory.model import SHORT_ID_LENGTH, Entity, Memory, Scope
from nested_memory.repository.projects import GLOBAL_NAME
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.store import browsing, jobs, lineage, projects, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.browsing import Notes
from nested_memory.store.browsing import Side as Side
from nested_memory.store.jobs import JobCounts, JobJson
from nested_memory.store.memories import Count as Count
from nested_memory.store.memories import position as position

MOST_RANKED = 500
"""A search always ranks up to so many, so that its pages are cut from one order."""


@contextmanager
def browse(client: NestedMemory) -> Iterator["Browser"]:
    """Yield a browser over one snapshot of what the client's project sees."""
    with client.context() as ctx, ctx.db.snapshot():
        yield Browser(ctx, ctx.scope())


@dataclass(frozen=True)
class Browser:
    ctx: Context
    scope: Scope

    def find(self, memory_id: str) -> Memory:
        """Return the memory whose id starts so."""
        found = memory_store.find(self.ctx.db, validate.name(memory_id, "id"), self.scope)
        return self.as_seen([found])[0]

    def is_forgotten(self, memory_id: str) -> bool:
        db = self.ctx.db
        return tombstones.has(db, memory_id) and not memory_store.get(db, memory_id)

    def as_seen(self, memories: Sequence[Memory]) -> list[Memory]:
        """Return the memories with their files, branch and outdated mark in this checkout."""
        return [*visibility.as_seen(self.ctx, memories)]

    def rank(
        self, text: str, layer: str, tags: str, *, history: bool
    ) -> tuple[list[Memory], list[str]]:
        """Return the matches, best first, and if there are none the other projects that have one.

        A text that is a memory's id puts that memory first.
        """
        query = Query(
            text=validate.text(text, "query", validate.MAX_QUERY),
            scope=self.scope,
            layer=validate.optional(validate.layer, layer, "layer"),
            tags=read_tags(self.ctx, tags),
            history=history,
            limit=MOST_RANKED,
        )
        results = search(self.ctx, query)
        named, word = [], text.strip().strip("[]")
        if len(word) >= SHORT_ID_LENGTH:
            with suppress(InvalidInput, NotFound):
                named = [memory_store.find(self.ctx.db, word)]
        ranked = {each.id: each for each in [*named, *(hit.memory for hit in results.hits)]}
        return list(ranked.values()), [name or GLOBAL_NAME for name in results.elsewhere]

    def newest_with_history(self, layer: str, tags: str, limit: int, offset: int) -> list[Memory]:
        found = browsing.newest_with_history(
            self.ctx.db,
            self.scope,
            layer=validate.optional(validate.layer, layer, "layer"),
            tags=read_tags(self.ctx, tags),
            limit=limit,
            offset=offset,
        )
        return self.as_seen(found)

    def briefing(self) -> Injection:
        return briefing.at_start(self.ctx, Audience())

    def last_step(self, memory: Memory) -> str:
        """Return the action that an undo would take back from a memory, if there is one."""
        step = steering.last_steps(self.ctx.db).get(memory.id)
        return step.action if step else ""

    def count_to_review(self) -> int:

        return len(steering.review_items(self.ctx, self.scope))

    def pins_not_in(self, told: Injection) -> list[Memory]:
        """Return the pinned memories that the briefing leaves out, unless they are muted."""
        ids = {each.memory.id for each in told.lines}
        pinned = browsing.pinned(self.ctx.db, self.scope)
        return self.as_seen([each for each in pinned if not (each.id in ids or each.muted)])

    def latest(self, memory_id: str) -> Memory:
        """Return that memory's last successor, or the memory itself if it is current."""
        return lineage.latest(self.ctx.db, self.find(memory_id).id)

    def existing(self, memory_ids: Sequence[str]) -> list[Memory]:
        """Return those of these memories that have not been forgotten."""
        found = (memory_store.get(self.ctx.db, each) for each in memory_ids)
        return self.as_seen([each for each in found if each])

    def versions(self, memory: Memory) -> list[Memory]:
        return lineage.versions(self.ctx.db, memory)

    def linked(self, memory: Memory, side: Side, limit: int, offset: int = 0) -> list[Memory]:
        return browsing.linked(self.ctx.db, memory.id, side, limit, offset)

    def count_linked(self, memory: Memory, side: Side) -> int:
        return browsing.count_linked(self.ctx.db, memory.id, side)

    def notes_behind(self, memory_ids: Sequence[str], limit: int | None) -> Notes:
        return browsing.notes_behind(self.ctx.db, memory_ids, limit)

    def entities_of(self, memory: Memory) -> list[Entity]:
        return memory_store.entities_of(self.ctx.db, memory.seq)

    def entities(self, kind: str, limit: int, offset: int) -> list[tuple[Entity, int]]:
        kind = validate.name(kind, "type").lower()
        return memory_store.most_mentioned(
            self.ctx.db, self.scope, kind=kind, limit=limit, offset=offset
        )

    def entity_types(self) -> list[str]:
        return browsing.entity_types(self.ctx.db)

    def mentioning(self, name: str, limit: int, offset: int) -> list[Memory]:
        return self.as_seen(browsing.mentioning(self.ctx.db, self.scope, name, limit, offset))

    def projects(self) -> list[str]:
        return projects.names(self.ctx.db)

    def counts(self) -> list[Count]:
        return memory_store.counts_by_project(self.ctx.db, self.scope)

    def dated_between(self, start: datetime, end: datetime) -> dict[int, int]:
        return browsing.dated_between(self.ctx.db, self.scope, start, end)

    def tokens_spent(self, day: date) -> int:
        return jobs.tokens_spent(self.ctx.db, day)

    def ledger(self) -> list[JobJson]:
        """Return the jobs that are kept, newest first, but for routine ones."""
        return [e for e in workers.recent(self.ctx, jobs.KEPT_JOBS) if not workers.is_routine(e)]

    def job_counts(self, job: JobJson) -> JobCounts:
        return jobs.get(self.ctx.db, job["job_id"]).result
