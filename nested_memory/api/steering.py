"""The operations that steer what is told: wrong, mute, review and undo."""

from typing import TYPE_CHECKING

from nested_memory import actors, validate
from nested_memory.api import replies
from nested_memory.api.base import Client
from nested_memory.api.types import DecideReply, MemoryJson, ReviewItemJson, ReviewReply, UndoReply
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.steering import marking, undoing
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store

if TYPE_CHECKING:
    from nested_memory.steering.queue import Item


class SteerOperations(Client):
    def mark_wrong(self, id: str) -> MemoryJson:
        """Make a memory history. Neither it nor what repeats it is told any more."""
        with self.context() as ctx:
            memory_id = self._find(ctx, id).id
            marking.mark_wrong(ctx, memory_id)
            return _public(ctx, memory_id)

    def mute(self, id: str, *, muted: bool = True) -> MemoryJson:
        """Stop telling a memory, or with `muted` false tell it again. A search still finds it."""
        with self.context() as ctx:
            memory_id = lineage.latest(ctx.db, self._find(ctx, id).id).id
            marking.set_muted(ctx, memory_id, muted=validate.boolean(muted, "muted"))
            return _public(ctx, memory_id)

    def undo(self, id: str | None = None) -> UndoReply:
        """Take back the last wrong, mute, edit or review of a memory, or the last of all."""
        with self.context() as ctx:
            step = undoing.take_back(ctx, None if id is None else self._find(ctx, id).id)
            return {"undone": step.action, "memory": _public(ctx, step.memory_id)}

    def review(self) -> ReviewReply:
        """List what awaits the user's yes or no."""
        from nested_memory.sharing.team import watching
        from nested_memory.steering import queue, recurring

        with self.context() as ctx:
            scope = ctx.scope()
            if ctx.checkout and ctx.project:
                watching.watch(ctx, ctx.checkout)
            recurring.propose(ctx, scope)
            with ctx.db.snapshot():
                return {"items": [_item(ctx, each) for each in queue.items(ctx, scope)]}

    def decide(self, id: str, choice: str, *, content: str | None = None) -> DecideReply:
        """Answer a review item with one of its `choices`. `content` accepts it in other words."""
        from nested_memory.steering import deciding, queue

        text = None if content is None else validate.content(content)
        with self.context() as ctx:
            actors.require_user(ctx.actor, "answer a review")
            with ctx.db.transaction():
                item = queue.find(ctx, validate.name(id, "id"))
                choices = deciding.CHOICES[item.kind]
                verdict = next((each for each in choices if each == choice), None)
                if verdict is None:
                    raise validate.error("choice", f"one of {', '.join(choices)}", choice)
                if text and not (item.draft and verdict == "accept"):
                    raise InvalidInput("content goes only with accepting an item that has a draft.")
                writes_files = item.kind == "shared" and verdict == "accept"
                held = None if writes_files else deciding.decide(ctx, item, verdict, text)
            if writes_files:
                deciding.update_shared(ctx, item)
        return {
            "id": item.id,
            "choice": verdict,
            "memory": replies.public(held) if held else None,
            "undo": item.memory.id if item.memory and not writes_files else None,
        }


def _public(ctx: Context, memory_id: str) -> MemoryJson:
    return replies.as_it_stands(ctx, memory_store.find(ctx.db, memory_id))


def _item(ctx: Context, item: "Item") -> ReviewItemJson:
    from nested_memory.steering.deciding import CHOICES, QUESTIONS

    return {
        "id": item.id,
        "kind": item.kind,
        "question": QUESTIONS[item.kind],
        "text": item.text,
        "memories": [_public(ctx, each.id) for each in (item.memory, item.other) if each],
        "choices": {str(name): label for name, label in CHOICES[item.kind].items()},
        "draft": item.draft,
    }
