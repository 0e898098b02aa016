"""The operations that add, change and delete a memory."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from nested_memory import tasks, validate, workers
from nested_memory.anchors import given
from nested_memory.api import replies, syncing
from nested_memory.api.base import Client, Layer, Names
from nested_memory.api.types import AddReply, ForgetReply, UpdateReply, WriteReply
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.memories import forgetting, writing
from nested_memory.model import Memory
from nested_memory.search import outdated_by
from nested_memory.store import lineage, undo
from nested_memory.store.connection import explained


class WriteOperations(Client):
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
        files: Names = (),
        quote: str | None = None,
    ) -> AddReply:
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
                origin=ctx.actor,
                quote=_quote(quote),
                branch=ctx.checkout.branch if ctx.checkout and ctx.project else "",
                files=given.paths(files, ctx.checkout),
            )
            written = writing.add(
                ctx,
                memory,
                replaces=[each.id for each in self._find_all(ctx, replaces, "replaces")],
                mentions=validate.entities(entities),
            )
            similar = outdated_by(ctx, written.memory)
            return {**replies.added(ctx, written, similar), **_start_due_work(ctx, written.memory)}

    def update(
        self,
        id: str,
        *,
        content: str | None = None,
        tags: Names | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
        quote: str | None = None,
    ) -> UpdateReply:
        """Change a memory, and return the one now current. New content supersedes the old."""
        fields = {
            "tags": None if tags is None else validate.tags(tags),
            "importance": validate.optional(validate.importance, importance, "importance"),
            "pinned": validate.optional(validate.boolean, pinned, "pinned"),
            "quote": _quote(quote) or None,
        }
        changes = {name: value for name, value in fields.items() if value is not None}
        if content is None and not changes:
            raise InvalidInput("Nothing to change. Give content, tags, importance or pinned.")
        text = None if content is None else validate.content(content)
        with self.context() as ctx:
            old = lineage.latest(ctx.db, self._find(ctx, id).id)
            is_users_edit = text and ctx.actor == "user"
            with undo.recording(ctx.db, "user", "edit", old.id) if is_users_edit else nullcontext():
                written = writing.update(ctx, old.id, text, **changes)
            return {**replies.updated(ctx, written), **_start_due_work(ctx, written.memory)}

    def forget(self, id: str, *, confirm: bool = False) -> ForgetReply:
        """Delete a memory, its earlier versions and all that was distilled from it.

        An agent is first shown what else would go, and then calls again with `confirm`.
        """
        with self.context() as ctx:
            memory = self._find(ctx, id)
            if ctx.actor != "user" and not validate.boolean(confirm, "confirm"):
                derived = forgetting.plan(ctx, [memory]).derived
                if others := [e for e in derived if e.current and e.content != memory.content]:
                    return replies.not_yet_forgotten(ctx, others)
            forgotten = forgetting.forget(ctx, memory.id)
            syncing.start_after_forget(ctx)
            return replies.forgotten(ctx, forgotten)


def _start_due_work(ctx: Context, memory: Memory) -> WriteReply:
    """Enqueue what a write made due. A failure is only a warning: the memory is stored."""
    try:
        with explained(ctx.db.path):
            job = tasks.enqueue_due(ctx, memory.project)
            workers.wake(ctx)
    except (NestedMemoryError, OSError) as error:
        return {"warnings": [f"Stored, but distillation did not start: {error}"]}
    return {"job_id": job.id} if job else {}


def _quote(value: object) -> str:
    return "" if value is None else validate.text(value, "quote", validate.MAX_QUERY).strip()
