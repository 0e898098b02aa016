"""Store exchanges, each once, and keep track of where their conversation stands."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from nested_memory import checkout
from nested_memory.capture import exchanges, messages
from nested_memory.capture.events import Edit, Todo, TodoList, Turn
from nested_memory.capture.exchanges import Exchange
from nested_memory.context import Context
from nested_memory.job import JobArgs
from nested_memory.memories import authority, superseding, writing
from nested_memory.model import Memory
from nested_memory.store import captured, conversations
from nested_memory.store.conversations import Conversation

_MAX_FILES = 100
_MAX_TODOS = 100


def record(ctx: Context, read: Iterable[Exchange], args: JobArgs) -> tuple[int, list[str]]:
    """Store what is new, in the caller's transaction. Return the new turns' number, and the ids."""
    turns, ids = 0, []
    _root.cache_clear()
    for exchange in read:
        if not (new := [turn for turn in exchange.turns if _claim(ctx, turn)]) or exchange.forgets:
            continue
        turns += len(new)
        memory = exchanges.as_memory(ctx, exchange, _files(exchange.edits))
        before = conversations.get(ctx.db, memory.conversation)
        unanswered = _unanswered(ctx, memory) if len(new) < len(exchange.turns) else None
        if len(new) < len(exchange.turns) and not unanswered:
            # A part of it was forgotten or withheld, or came with a copied transcript.
            prompts = [turn for turn in exchange.prompts if turn in new]
            if not prompts:
                continue
            exchange = Exchange(prompts, exchange.reply if exchange.reply in new else None)
            memory = exchanges.as_memory(ctx, exchange, ())
        if before and before.scripted and not exchange.prompts:
            memory = exchanges.by_script(ctx, memory)
        stored = writing.write(
            ctx.db, replace(memory, branch=memory.branch or args.get("branch", ""))
        ).memory
        if unanswered:
            superseding.retire(ctx.db, unanswered, stored)
        authority.confirm_quotes(ctx.db, stored)
        ids.append(stored.id)
        _note_progress(ctx, before, stored, exchange, args.get("head", ""))
    return turns, ids


def _claim(ctx: Context, turn: Turn) -> bool:
    """Tell whether a turn is new, and note that it no longer is."""
    known = captured.any_known(ctx.db, turn.digests)
    if not known:
        captured.add(ctx.db, turn.digests)
    return not known


def _unanswered(ctx: Context, whole: Memory) -> Memory | None:
    """Return the first part of an exchange, if it was captured before its reply came."""
    last = conversations.exchanges(ctx.db, whole.conversation, last=1)
    return next((each for each in last if whole.content.startswith(each.content)), None)


def _note_progress(
    ctx: Context, before: Conversation | None, memory: Memory, exchange: Exchange, head: str
) -> None:
    if memory.conversation:
        todos = _todos(before.todos if before else {}, exchange.todos)
        scripted = memory.origin != "conversation" and (before is None or before.scripted)
        conversations.save(
            ctx.db,
            Conversation(
                memory.conversation,
                ctx.project,
                memory.branch,
                memory.created_at,
                head,
                scripted,
                todos,
            ),
        )


def _todos(before: Mapping[str, str], changes: Iterable[Todo | TodoList]) -> dict[str, str]:
    todos = dict(before)
    for change in changes:
        if isinstance(change, TodoList):
            todos = {f"item {n}": messages.own_words(text) for n, text in enumerate(change.items)}
        elif not change.open:
            todos.pop(change.key, None)
        elif change.text:
            todos[change.key] = messages.own_words(change.text)
    return dict([(key, text) for key, text in todos.items() if text][:_MAX_TODOS])


def _files(edits: Iterable[Edit]) -> tuple[str, ...]:
    """Return the edited paths from the project's root. Plans and scratch files lie outside it."""
    found: dict[str, None] = {}
    for path, folder in edits:
        if path and folder and "\0" not in path + folder:
            inside = Path(os.path.realpath(Path(folder, path)))
            if inside.is_relative_to(root := _root(folder)):
                found[inside.relative_to(root).as_posix()] = None
    return tuple(map(messages.own_words, found))[:_MAX_FILES]


@lru_cache(maxsize=16)
def _root(folder: str) -> Path:
    found = checkout.find(folder)
    return found.root if found else Path(os.path.realpath(folder))
