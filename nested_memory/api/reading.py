"""The operations that find and show memories."""

from datetime import date

from nested_memory import validate
from nested_memory.anchors import given
from nested_memory.api import replies
from nested_memory.api.base import Client, Layer, Names
from nested_memory.api.types import EntitiesReply, GetReply, ListReply, SearchReply
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.inject import briefing
from nested_memory.search import Query, search
from nested_memory.store import browsing
from nested_memory.store import entities as entity_store
from nested_memory.store import memories as memory_store


class ReadOperations(Client):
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
        files: Names = (),
    ) -> SearchReply:
        """Return the memories that answer a plain question, best first.

        `files` keeps to those tied to one of these files or folders. `query` may then be blank.
        """
        with self.context() as ctx:
            wanted = Query(
                text=validate.text(query, "query", validate.MAX_QUERY),
                scope=ctx.scope(),
                layer=validate.optional(validate.layer, layer, "layer"),
                tags=read_tags(ctx, tags),
                min_importance=validate.optional(
                    validate.importance, min_importance, "min_importance"
                ),
                since=validate.optional(validate.parse_datetime, since, "since"),
                until=validate.optional(validate.parse_end_datetime, until, "until"),
                history=validate.boolean(history, "history"),
                limit=validate.limit(limit),
                files=given.paths(files, ctx.checkout),
            )
            if wanted.since and wanted.until and wanted.since > wanted.until:
                raise InvalidInput("since is later than until, so nothing could match.")
            return replies.found(ctx, search(ctx, wanted), explain=explain)

    def list(
        self,
        *,
        layer: Layer | None = None,
        tags: Names = (),
        limit: int = 20,
        cursor: str | None = None,
    ) -> ListReply:
        """List current memories, newest first. Pass `next_cursor` as `cursor` to go on."""
        limit = validate.limit(limit)
        with self.context() as ctx:
            memories_and_one_more = memory_store.newest(
                ctx.db,
                ctx.scope(),
                limit=limit + 1,
                layer=validate.optional(validate.layer, layer, "layer"),
                tags=read_tags(ctx, tags),
                before=validate.optional(replies.read_cursor, cursor, "cursor"),
            )
            return replies.page(ctx, memories_and_one_more, limit)

    def get(self, id: str) -> GetReply:
        """Return a memory, with its sources, what was derived from it, and its history."""
        with self.context() as ctx, ctx.db.snapshot():
            return replies.detail(ctx, self._find(ctx, id))

    def entities(self, *, type: str | None = None, limit: int = 100) -> EntitiesReply:
        """List the people, tools and other things that memories name, most mentioned first."""
        kind = validate.name(type, "type").lower()
        with self.context() as ctx:
            counted = entity_store.most_mentioned(
                ctx.db, ctx.scope(), kind=kind, limit=validate.limit(limit)
            )
        return {"entities": [{**replies.entity(each), "mentions": n} for each, n in counted]}

    def briefing(self) -> str:
        """Return what an agent is told at the start of a conversation."""
        with self.context() as ctx:
            return briefing.compose(ctx).text


def read_tags(ctx: Context, given: Names) -> list[str]:
    """Read a filter's tags. A leading # is dropped, unless a memory's tag really has one."""
    return [
        plain
        for tag in validate.tags(given)
        for plain in ([tag] if browsing.has_tag(ctx.db, tag) else validate.without_hashes(tag))
    ]
