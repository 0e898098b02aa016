"""Group a conversation's events into exchanges: what the user said, with how it ended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from nested_memory.capture import messages
from nested_memory.capture.events import Command, Edit, Event, Forget, Todo, TodoList, Turn
from nested_memory.context import Context
from nested_memory.model import REPLY_LABEL, USER_LABEL, Memory
from nested_memory.text.display import trimmed

_IMPORTANCE = 0.3
_LABELS = {"user": USER_LABEL, "script": "Script: "}


@dataclass
class Exchange:
    """The turns up to a final reply. A correction or an interruption does not end one."""

    prompts: list[Turn] = field(default_factory=list)
    reply: Turn | None = None
    work: list[Command | Edit] = field(default_factory=list)
    todos: list[Todo | TodoList] = field(default_factory=list)
    forgets: bool = False
    end: int = 0
    """The position in its source from which the next one is read."""

    @property
    def turns(self) -> list[Turn]:
        return [*self.prompts, self.reply] if self.reply else self.prompts

    @property
    def edits(self) -> list[Edit]:
        return [each for each in self.work if isinstance(each, Edit)]

    @property
    def scripted(self) -> bool:
        return any(turn.role == "script" for turn in self.prompts)


def group(events: Iterable[tuple[Event, int]]) -> Iterator[Exchange]:
    """Yield the exchanges in order. Only the last can lack a reply."""
    exchange = Exchange()
    for event, exchange.end in events:
        if isinstance(event, Command | Edit):
            exchange.work.append(event)
        elif isinstance(event, Forget):
            exchange.forgets = True
        elif isinstance(event, Todo | TodoList):
            exchange.todos.append(event)
        elif not isinstance(event, Turn):
            continue
        elif event.role == "assistant":
            exchange.reply = event
            yield exchange
            exchange = Exchange()
        else:
            exchange.prompts.append(event)
    if exchange != Exchange():
        yield exchange


def as_memory(ctx: Context, exchange: Exchange, files: tuple[str, ...]) -> Memory:
    """Write an exchange as one L1 memory."""
    lines = dict.fromkeys(_LABELS[turn.role] + turn.text for turn in exchange.prompts)
    said = trimmed("\n".join(lines), messages.MAX_CHARS)
    reply = REPLY_LABEL + exchange.reply.text if exchange.reply else ""
    said += "\n" * bool(said and reply)
    last = exchange.turns[-1]
    memory = Memory(
        content=said + reply,
        reply_start=len(said),
        created_at=min(last.at or ctx.now(), ctx.now()),
        project=ctx.project,
        importance=_IMPORTANCE,
        source=last.source,
        origin="conversation",
        conversation=last.source.partition(":")[2],
        branch=next((turn.branch for turn in reversed(exchange.turns) if turn.branch), ""),
        files=files,
    )
    return by_script(ctx, memory) if exchange.scripted else memory


def by_script(ctx: Context, memory: Memory) -> Memory:
    """Mark an exchange as none of the user's. It can be found, and is never distilled."""
    return replace(memory, origin="agent", digested_at=ctx.now(), digested_by="excluded")
