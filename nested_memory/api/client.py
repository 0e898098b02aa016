"""The operations behind every front end. Each returns the JSON of the MCP tool of its name."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Self

from nested_memory import tasks, validate, workers
from nested_memory.api import bulk, replies
from nested_memory.config import load_settings
from nested_memory.connect.opening import enter_project
from nested_memory.connect.pool import Pool
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.inject import briefing
from nested_memory.memories import forgetting, moving, writing
from nested_memory.model import TOP_LAYER, Json, Memory, Origin
from nested_memory.project import named
from nested_memory.search import Query, outdated_by, search
from nested_memory.store import entities as entity_store
from nested_memory.store import memories as memory_store
from nested_memory.store import selection
from nested_memory.store.connection import explained

Layer = int | str
Names = Sequence[str] | str


class NestedMemory:
    """One database, seen from one project. It opens on first use, and threads may share it.

    `db` and `project` default to the settings, and `project` then to the working folder's.
    A bad argument raises InvalidInput, an unknown id NotFound, anything else NestedMemoryError.
    """

    def __init__(
        self, db: str | os.PathLike[str] | None = None, *, project: str | None = None
    ) -> None:
        self._pool = Pool(load_settings(db=db and os.fspath(db)))
        self._project = validate.name(project, "project")
        self._origin: Origin = "user"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def in_project(self, project: str | None) -> Self:
        """The same database, seen from a project, from `global` or from `all`."""
        view = copy.copy(self)
        view._project = validate.name(project, "project") or self._project
        return view

    def as_agent(self) -> Self:
        """Return the same database for an agent's tool calls, whose writes are not the user's."""
        view = copy.copy(self)
        view._origin = "agent"
        return view

    def add(
        self,
        content: str,
        *,
        layer: Layer = 1,
        tags: Names = (),
        importance: float = 0.5,
        source: str | None = None,
        replaces: Names = (),
        entities: Sequence[str | Mapping[str, str]] = (),
    ) -> Json:
        """Store a memory, in place of those whose ids are in `replaces`."""
        with self.context() as ctx:
            memory = Memory(
                content=validate.content(content),
                created_at=ctx.now(),
                layer=validate.layer(layer),
                project=ctx.project,
                tags=validate.tags(tags),
                importance=validate.importance(importance),
                source=validate.name(source, "source"),
                origin=self._origin,
            )
            written = writing.add(
                ctx,
                memory,
                replaces=[each.id for each in self._find_all(ctx, replaces, "replaces")],
                mentions=validate.entities(entities),
            )
            similar = outdated_by(ctx, written.memory)
            return replies.added(written, similar) | _start_due_work(ctx, written.memory)

    def search(
        self,
        query: str,
        *,
        layer: Layer | None = None,
        tags: Names = (),
        min_importance: float | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        history: bool = False,
        limit: int = 10,
        explain: bool = False,
    ) -> Json:
        """The memories that answer a plain question, best first."""
        with self.context() as ctx:
            wanted = Query(
                text=validate.text(query, "query", validate.MAX_QUERY),
                scope=ctx.scope(self._project),
                layer=validate.optional(validate.layer, layer, "layer"),
                tags=validate.tags(tags),
                min_importance=validate.optional(
                    validate.importance, min_importance, "min_importance"
                ),
                since=validate.optional(validate.parse_datetime, since, "since"),
                until=validate.optional(validate.parse_end_datetime, until, "until"),
                history=validate.boolean(history, "history"),
                limit=validate.limit(limit),
            )
            if wanted.since and wanted.until and wanted.since > wanted.until:
                raise InvalidInput("since is later than until, so nothing could match.")
            return replies.found(search(ctx, wanted), explain=explain)

    def list(
        self,
        *,
        layer: Layer | None = None,
        tags: Names = (),
        limit: int = 20,
        cursor: str | None = None,
    ) -> Json:
        """Current memories, newest first. Pass `next_cursor` as `cursor` for the next page."""
        limit = validate.limit(limit)
        with self.context() as ctx:
            memories_and_one_more = memory_store.newest(
                ctx.db,
                ctx.scope(self._project),
                limit=limit + 1,
                layer=validate.optional(validate.layer, layer, "layer"),
                tags=validate.tags(tags),
                before=validate.optional(replies.read_cursor, cursor, "cursor"),
            )
        return replies.page(memories_and_one_more, limit)

    def get(self, id: str) -> Json:
        """A memory, with its sources, what was derived from it, and its history."""
        with self.context() as ctx, ctx.db.snapshot():
            return replies.detail(ctx.db, self._find(ctx, id))

    def update(
        self,
        id: str,
        *,
        content: str | None = None,
        tags: Names | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
    ) -> Json:
        """Change a memory, and return the one now current. New content supersedes the old."""
        given = {
            "tags": None if tags is None else validate.tags(tags),
            "importance": validate.optional(validate.importance, importance, "importance"),
            "pinned": validate.optional(validate.boolean, pinned, "pinned"),
        }
        changes = {name: value for name, value in given.items() if value is not None}
        if content is None and not changes:
            raise InvalidInput("Nothing to change. Give content, tags, importance or pinned.")
        text = None if content is None else validate.content(content)
        with self.context() as ctx:
            written = writing.update(ctx, self._find(ctx, id).id, text, self._origin, **changes)
            return replies.updated(written) | _start_due_work(ctx, written.memory)

    def forget(self, id: str) -> Json:
        """Delete a memory and all that was distilled from it."""
        with self.context() as ctx:
            return replies.forgotten(ctx, forgetting.forget(ctx, self._find(ctx, id).id))

    def forget_many(
        self,
        ids: Names = (),
        *,
        source: str | None = None,
        origin: str | None = None,
        tags: Names | None = None,
        project: str | None = None,
        before: str | date | None = None,
        dry_run: bool = False,
    ) -> Json:
        """Forget the memories that have one of these ids, if any are given, and pass every filter.

        Without `ids` or `project`, filters cover what a search would. A dry run deletes nothing,
        and returns the `count`, a `sample`, and the ids that were `selected`.
        """
        filters = bulk.read_filters(
            source=source, origin=origin, tags=tags, project=project, before=before
        )
        with self.context() as ctx:
            targets, elsewhere = self._find_all(ctx, ids, "ids"), {}
            if filters:
                filters = replace(filters, ids=[each.id for each in targets])
                if not targets and project is None:
                    filters = replace(filters, scope=ctx.scope(self._project))
                    elsewhere = bulk.matches_elsewhere(ctx, filters)
                targets = selection.matching(ctx.db, filters)
            elif not targets:
                raise InvalidInput(
                    "Nothing to forget. Give an id, or a source, origin, tags, project or date."
                )
            if validate.boolean(dry_run, "dry_run"):
                return bulk.preview(ctx, targets) | elsewhere
            result = forgetting.forget(ctx, *(each.id for each in targets))
            return replies.forgotten(ctx, result) | elsewhere

    def move(self, ids: Names, *, project: str | None = None, layer: Layer | None = None) -> Json:
        """Move memories to another project, to `global` or to another layer, with their lineage."""
        to_project = bulk.read_destination(project)
        to_layer = validate.optional(validate.layer, layer, "layer")
        if to_project is None and to_layer is None:
            raise InvalidInput("Nowhere to move to. Give a project, global or a layer.")
        with self.context() as ctx:
            found = self._find_all(ctx, ids, "ids")
            moved = moving.move(ctx.db, found, project=to_project, layer=to_layer)
        return {"moved": [each.to_json() for each in moved]}

    def compress(self, *, layer: Layer = 1, auto_l4: bool | None = None) -> Json:
        """Ask the worker to distill what is pending in `layer`. It returns the job's id at once."""
        from_layer = validate.layer(layer)
        if from_layer == TOP_LAYER:
            raise InvalidInput("layer takes 1, 2 or 3 here: there is no layer above L4.")
        auto_l4 = validate.optional(validate.boolean, auto_l4, "auto_l4")
        with self.context() as ctx:
            every_project = ctx.scope(self._project) is None
            workers.replace_outdated(ctx.settings)
            job = tasks.enqueue_compress(
                ctx,
                project=None if every_project else ctx.project,
                layer=from_layer,
                auto_l4=auto_l4,
            )
            workers.wake(ctx)
            return replies.enqueued(workers.report(ctx, job.id))

    def compress_status(self, job_id: str | None = None) -> Json:
        """How a job is getting on; with no id, the latest."""
        with self.context() as ctx:
            return workers.report(ctx, validate.name(job_id, "job_id") or None)

    def stats(self) -> Json:
        """The size of each layer, what is pending, the worker, tokens spent, and warnings."""
        with self.context() as ctx:
            return replies.stats(ctx, ctx.scope(self._project), workers.state(ctx))

    def entities(self, *, type: str | None = None, limit: int = 100) -> Json:
        """The people, tools and other things that memories name, most mentioned first."""
        kind = validate.name(type, "type").lower()
        with self.context() as ctx:
            counted = entity_store.most_mentioned(
                ctx.db, ctx.scope(self._project), kind=kind, limit=validate.limit(limit)
            )
        return {"entities": [entity._asdict() | {"mentions": n} for entity, n in counted]}

    def briefing(self) -> str:
        """What an agent is told at the start of a conversation."""
        with self.context() as ctx:
            return briefing.compose(ctx).text

    @contextmanager
    def context(self) -> Iterator[Context]:
        """Not public: lends our own front ends a connection.

        The project is detected on each call, since a repository may gain a remote meanwhile.
        """
        with self._pool.borrow() as ctx:
            if self._project:
                yield replace(ctx, project=named(self._project))
            else:
                yield enter_project(ctx)

    def _find(self, ctx: Context, id: object) -> Memory:
        return memory_store.find(ctx.db, validate.name(id, "id"), ctx.scope(self._project))

    def _find_all(self, ctx: Context, ids: Names, field: str) -> Sequence[Memory]:
        return [*dict.fromkeys(self._find(ctx, each) for each in validate.names(ids, field))]


def _start_due_work(ctx: Context, memory: Memory) -> Json:
    """The memory is stored by now, so a failure here must not read as a failure to store it."""
    try:
        with explained(ctx.db.path):
            job = tasks.enqueue_due(ctx, memory.project)
            workers.wake(ctx)
    except (NestedMemoryError, OSError) as error:
        return {"warnings": [f"Stored, but distillation did not start: {error}"]}
    return {"job_id": job.id} if job else {}
