"""The operations that report what conversations were told."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from nested_memory import validate
from nested_memory.api import replies
from nested_memory.api.base import Client
from nested_memory.api.types import (
    ConversationJson,
    ConversationsReply,
    LastMonthReply,
    LessonJson,
    MostToldJson,
    TellingJson,
    ToldLineJson,
    WhyReply,
)
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.model import USER_LABEL, iso
from nested_memory.steering import undoing
from nested_memory.store import commands, conversations, hookstate, projects, told_reports
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.told import Entry
from nested_memory.store.undo import Step
from nested_memory.text.display import one_line

_MONTH = timedelta(days=30)
_MOST_TOLD = 5
_OPENING_CHARS = 200


class ToldOperations(Client):
    def conversations(self, *, limit: int = 20, offset: int = 0) -> ConversationsReply:
        """List the conversations that the hooks have answered, the latest first."""
        limit, offset = validate.limit(limit), validate.integer(offset, "offset", 0, 10**9)
        with self._log() as (ctx, state, names):
            ids = told_reports.latest(state, names, limit, offset)
            return {"conversations": [_conversation(ctx, state, each) for each in ids]}

    def why(self, conversation: str | None = None) -> WhyReply:
        """Return what a conversation was told, when and why. The default is the latest here."""
        prefix = validate.name(conversation, "conversation")
        with self._log() as (ctx, state, names):
            ids = [_find(state, prefix)] if prefix else told_reports.latest(state, names, 1, 0)
            if not ids:
                return {"conversation": None, "events": []}
            steps = undoing.last_steps(ctx.db)
            events = [_event(ctx, each, steps) for each in told_reports.tellings(state, ids[0])]
            return {"conversation": _conversation(ctx, state, ids[0]), "events": events}

    def last_month(self) -> LastMonthReply:
        """Count what was told in the last 30 days, and which learned failures still recur."""
        with self._log() as (ctx, state, names):
            start = ctx.now() - _MONTH
            totals = told_reports.totals(state, names, start)
            most = told_reports.most_told(state, names, start, _MOST_TOLD)
            lessons = commands.recurrences(ctx.db, ctx.scope(), start)
            return {
                "since": iso(max(start, told_reports.full_since(state) or start)),
                "conversations": told_reports.count_conversations(state, names, start),
                "chars": sum(each.chars for each in totals),
                "events": [{"event": e.kind, "times": e.times, "chars": e.chars} for e in totals],
                "most_told": [
                    MostToldJson(
                        **replies.as_it_stands(ctx, memory), conversations=count, chars=chars
                    )
                    for memory_id, count, chars in most
                    if (memory := memory_store.get(ctx.db, memory_id))
                ],
                "lessons": [
                    LessonJson(
                        **replies.as_it_stands(ctx, each.lesson),
                        failed_before=each.before,
                        failed_since=each.since,
                        failed_last_month=each.recently,
                    )
                    for each in sorted(lessons, key=lambda each: each.recently, reverse=True)
                ],
            }

    @contextmanager
    def _log(self) -> Iterator[tuple[Context, Database, list[str]]]:
        """Yield the log, and the names that this project has in it, which a rename leaves alone."""
        with self.context() as ctx, hookstate.opened(ctx.settings.db) as state:
            scope, names = ctx.scope(), told_reports.projects(state)
            yield ctx, state, [n for n in names if not scope or _renamed(ctx, n) == scope[0]]


def _renamed(ctx: Context, project: str) -> str:
    alias = None if projects.exists(ctx.db, project) else projects.alias(ctx.db, project)
    return alias.project if alias else project


def _find(state: Database, prefix: str) -> str:
    found = told_reports.starting_with(state, prefix)
    if not found:
        raise NotFound(f"No conversation {prefix!r} is in the log. `nmem why --list` shows them.")
    if found[1:] and found[0] != prefix:
        raise InvalidInput(f"The id {prefix!r} is ambiguous: several start so. Give more of it.")
    return found[0]


def _conversation(ctx: Context, state: Database, conversation_id: str) -> ConversationJson:
    logged = told_reports.conversation(state, conversation_id)
    first = conversations.first_exchange(ctx.db, conversation_id)
    return {
        "id": logged.id,
        "project": _renamed(ctx, logged.project) or None,
        "at": iso(logged.at),
        "opening": one_line(first.prompt.replace(USER_LABEL, ""), _OPENING_CHARS) if first else "",
        "chars": logged.chars,
        "memories": logged.memories,
        "recalls": logged.recalls,
    }


def _event(ctx: Context, telling: told_reports.Telling, steps: dict[str, Step]) -> TellingJson:
    return {
        "event": telling.kind,
        "agent": telling.agent or None,
        "at": iso(telling.at),
        "chars": telling.chars,
        "times": telling.times,
        "told": [line for each in telling.entries if (line := _line(ctx, each, steps))],
    }


def _line(ctx: Context, entry: Entry, steps: dict[str, Step]) -> ToldLineJson | None:
    found = memory_store.get(ctx.db, entry.memory_id)
    if found is None:
        return None
    step = steps.get(found.id)
    return ToldLineJson(
        **replies.as_it_stands(ctx, found),
        reason=entry.reason,
        chars=entry.chars,
        whole=bool(entry.whole),
        undo=step.action if step else None,
    )
