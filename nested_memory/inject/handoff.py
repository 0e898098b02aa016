"""How the last conversation on this branch ended, for the one that takes over from it."""

import re

from nested_memory.context import Context
from nested_memory.inject import frame
from nested_memory.inject.audience import Audience, holds
from nested_memory.inject.frame import Section
from nested_memory.model import USER_LABEL, Memory
from nested_memory.store import conversations
from nested_memory.store.conversations import Conversation
from nested_memory.text.display import one_line, trimmed

LONGEST_REPLY = 1_200

_LONGEST_REQUEST = 160
_MAX_TODOS, _LONGEST_TODO = 8, 100
_MAX_FILES = 6
_LONGEST = 3_200
_LOOKED_AT = 3
_TRUNKS = ("main", "master", "trunk", "develop")
_THANKS = re.compile(r"(?i)(?:\w+[,.!]* )?(?:thanks|thank you|thx|cheers|bye)\W*")
_LONGEST_FAREWELL = 120


def compose(ctx: Context, audience: Audience) -> Section | None:
    branch, head = (ctx.checkout.branch, ctx.checkout.head) if ctx.checkout else ("", "")
    for last in conversations.latest(ctx.db, ctx.project, branch, _LOOKED_AT):
        exchanges = _without_farewell(conversations.exchanges(ctx.db, last.id))
        files = list(dict.fromkeys(path for each in reversed(exchanges) for path in each.files))
        # A script that only asked something, as for a commit message, left no work to take over.
        if not exchanges or (last.scripted and not (files or last.todos)):
            continue
        moved = bool(last.head and head) and last.head != head
        if audience.knows(exchanges[-1]) or (moved and _is_left_behind(ctx, last)):
            return None
        return _section(last, exchanges, files, _commits_since(last.head, head))
    return None


def _without_farewell(exchanges: list[Memory]) -> list[Memory]:
    """Leave out a closing "thanks" and its answer, which say nothing of how the work ended."""
    for last in exchanges[-1:]:
        said = last.prompt.removeprefix(USER_LABEL)
        if _THANKS.fullmatch(said) and len(last.reply) <= _LONGEST_FAREWELL:
            return exchanges[:-1]
    return exchanges


def _is_left_behind(ctx: Context, last: Conversation) -> bool:
    """Tell whether work has gone on elsewhere since. All new work starts from the trunk."""
    finished = last.branch in _TRUNKS and not last.todos
    return finished and conversations.count_since(ctx.db, last.project, last.ended_at) >= _LOOKED_AT


def _commits_since(then: str, now: str) -> str:
    if not (then and now):
        return ""
    return "No commits have landed since." if then == now else "Commits have landed since."


def _section(
    last: Conversation, exchanges: list[Memory], files: list[str], commits: str
) -> Section | None:
    ending = next((each for each in reversed(exchanges) if each.reply), exchanges[-1])
    standing = {each.id for each in exchanges if holds(each)}
    if ending.id not in standing:
        return None
    requests = {
        "It began with": exchanges[0],
        "Then the user said": ending,
        "Left unanswered": exchanges[-1],
    }
    said: dict[str, str] = {}
    for label, exchange in requests.items():
        if exchange.id in standing and exchange.prompt and exchange.id not in said:
            request = one_line(exchange.prompt.replace(USER_LABEL, ""), _LONGEST_REQUEST)
            said[exchange.id] = f'{label}: "{request}"'
    unanswered = "" if exchanges[-1] is ending else said.pop(exchanges[-1].id, "")
    todos = [one_line(each, _LONGEST_TODO) for each in last.todos.values()]
    reply = trimmed(" ".join(ending.reply.split()), LONGEST_REPLY)
    parts = [
        *said.values(),
        f"Its last reply: {reply}" if reply else "It got no reply.",
        unanswered,
        _listed("Open to-dos", todos, _MAX_TODOS, "; "),
        _listed("Files changed", files, _MAX_FILES, ", "),
        commits,
    ]
    place = f" on branch {frame.inert(last.branch, 100)}" if last.branch else " here"
    line = frame.line(
        ending, _LONGEST, f"the last conversation{place}", text=" | ".join(filter(None, parts))
    )
    whole = len(ending.reply) <= LONGEST_REPLY and len(ending.prompt) <= _LONGEST_REQUEST
    return Section(f"## How the last conversation{place} ended", [line._replace(whole=whole)])


def _listed(label: str, items: list[str], most: int, joint: str) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return f"{label}: {joint.join(items[:most])}{more}" if items else ""
