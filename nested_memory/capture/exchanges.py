"""A capture job: group a conversation's events into exchanges, and store each once."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, takewhile
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import structlog

from nested_memory import capture, paths
from nested_memory.capture import lessons
from nested_memory.capture.sources import (
    Source,
    Spool,
    Transcript,
    open_transcript,
    subagent_files,
    withhold,
    withhold_pauses,
)
from nested_memory.context import Context, enter_project
from nested_memory.hosts import claude_code, transcripts
from nested_memory.hosts.claude_code.transcripts import read_work
from nested_memory.hosts.transcripts import (
    Command,
    Edit,
    Event,
    Forget,
    Rewind,
    Todo,
    TodoList,
    Turn,
)
from nested_memory.memories import authority, lifecycle, steering, writing
from nested_memory.memories.writing import Passage
from nested_memory.model import DONE, OPEN, REPLY_LABEL, USER_LABEL, Memory
from nested_memory.repository import checkout, projects
from nested_memory.store import conversations, jobs
from nested_memory.store import memories as memory_store
from nested_memory.store.conversations import Bookmark
from nested_memory.store.jobs import Job, JobArgs, JobResult
from nested_memory.text import shell
from nested_memory.text.display import one_line, trimmed

_IMPORTANCE = 0.3
_MAX_PROGRAMS = 12
_PROGRAM = r"[a-z][\w.:+ -]{1,40}"
_LABELS = {"user": USER_LABEL, "script": "Script: "}


@dataclass
class Exchange:
    """The turns up to a final reply. A correction or an interruption does not end one."""

    prompts: list[Turn] = field(default_factory=list)
    reply: Turn | None = None
    work: list[Command | Edit] = field(default_factory=list)
    todos: list[Todo | TodoList] = field(default_factory=list)
    rewound: list[Turn] = field(default_factory=list)
    """The earlier prompts that the user took back before this exchange."""
    forgets: bool = False
    end: int = 0
    """The position in its source from which the next one is read."""

    @property
    def turns(self) -> list[Turn]:
        return [*self.prompts, self.reply] if self.reply else self.prompts

    @property
    def edits(self) -> list[Edit]:
        found = []
        for each in self.work:
            if isinstance(each, Edit):
                found.append(each)
            elif not each.status:
                found += (
                    Edit(path, each.folder) for path in shell.files_changed(each.line, each.folder)
                )
        return found

    @property
    def programs(self) -> tuple[str, ...]:
        """Return the last programs that ran and did more than look, each with its subcommand."""
        lines = (each.line for each in self.work if isinstance(each, Command) and not each.status)
        heads = [" ".join(step.head) for line in lines for step in shell.steps_of(line)]
        named = (each for each in heads if re.fullmatch(_PROGRAM, each))
        acting = (each for each in named if each.split()[0] not in shell.INSPECTORS)
        return tuple(dict.fromkeys(acting))[-_MAX_PROGRAMS:]

    @property
    def made(self) -> tuple[str, ...]:
        """Return the commits and pull requests that its commands reported making."""
        commands = (each for each in self.work if isinstance(each, Command))
        found = (made for each in commands for made in shell.made_by(each.line, each.output))
        return tuple(dict.fromkeys(found))[-_MAX_PROGRAMS:]

    def since_last_commit(self) -> "Exchange":
        later = takewhile(lambda each: not Exchange(work=[each]).commits, reversed(self.work))
        return Exchange(work=list(later))

    @property
    def commits(self) -> bool:
        return "git commit" in self.programs

    @property
    def scripted(self) -> bool:
        return any(turn.role == "script" for turn in self.prompts)


def group(events: Iterable[tuple[Event, int]]) -> Iterator[Exchange]:
    """Yield the exchanges in order. Only the last can lack a reply."""
    exchange = Exchange()
    for event, exchange.end in events:
        if isinstance(event, Command | Edit):
            exchange.work.append(event)
        elif isinstance(event, Rewind):
            exchange.rewound += event.prompts
            undone = {turn.digests for turn in event.prompts}
            exchange.prompts = [each for each in exchange.prompts if each.digests not in undone]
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
    said = trimmed("\n".join(lines), transcripts.MAX_CHARS)
    reply = REPLY_LABEL + exchange.reply.text if exchange.reply else ""
    said += "\n" * bool(said and reply)
    last = exchange.turns[-1]
    conversation = last.source.partition(":")[2]
    memory = Memory(
        content=said + reply,
        reply_start=len(said),
        created_at=min(last.at or ctx.now(), ctx.now()),
        project=ctx.project,
        importance=_IMPORTANCE,
        source=last.source,
        origin="conversation",
        conversation=conversation,
        branch=next((turn.branch for turn in reversed(exchange.turns) if turn.branch), ""),
        files=files,
        commands=exchange.programs,
        made=exchange.made,
        uncommitted=bool(files and _files(exchange.since_last_commit().edits)),
        todos=_todos(conversations.last_todos(ctx.db, conversation), exchange.todos)
        if exchange.todos
        else (),
    )
    return by_script(ctx, memory) if exchange.scripted else memory


def by_script(ctx: Context, memory: Memory) -> Memory:
    """Mark an exchange as none of the user's. It can be found, and is never distilled."""
    return replace(memory, origin="agent", digested_at=ctx.now(), digested_by="excluded")


# Store exchanges, each once, and keep track of where their conversation stands.


_MAX_FILES = 100
_MAX_TODOS, _LONGEST_TODO = 100, 300


def record(ctx: Context, read: Iterable[Exchange], args: JobArgs) -> tuple[int, list[str]]:
    """Store what is new, in the caller's transaction. Return the new turns' number, and the ids."""
    turns, ids = 0, []
    _root.cache_clear()
    for exchange in read:
        new = [turn for turn in exchange.turns if _claim(ctx, turn)]
        if new or not exchange.turns:
            _take_back(ctx, exchange.rewound)
        if not new or exchange.forgets:
            continue
        turns += len(new)
        memory = as_memory(ctx, exchange, _files(exchange.edits))
        before = conversations.get(ctx.db, memory.conversation, ctx.project)
        unanswered = _unanswered(ctx, memory) if len(new) < len(exchange.turns) else None
        if len(new) < len(exchange.turns) and not unanswered:
            # A part of it was forgotten or withheld, or came with a copied transcript.
            prompts = [turn for turn in exchange.prompts if turn in new]
            if not prompts:
                continue
            exchange = Exchange(prompts, exchange.reply if exchange.reply in new else None)
            memory = as_memory(ctx, exchange, ())
        if before and before.scripted and not exchange.prompts:
            memory = by_script(ctx, memory)
        stored = writing.write(
            ctx.db, replace(memory, branch=memory.branch or args.get("branch", ""))
        ).memory
        if unanswered:
            lifecycle.retire(ctx.db, unanswered, stored)
        authority.confirm_quotes(ctx.db, stored)
        steering.confirm_requests(ctx, stored)
        ids.append(stored.id)
        conversations.set_head(ctx.db, stored, args.get("head", ""))
    return turns, ids


def _claim(ctx: Context, turn: Turn) -> bool:
    """Tell whether a turn is new, and note that it no longer is."""
    known = conversations.any_captured(ctx.db, turn.digests)
    if not known:
        conversations.mark_captured(ctx.db, turn.digests)
    return not known


def _take_back(ctx: Context, prompts: Iterable[Turn]) -> None:
    """Make history of the stored exchanges that were rewound, and of the rules that quote them."""
    for prompt in prompts:
        for stored in conversations.exchanges(ctx.db, prompt.source.partition(":")[2])[::-1]:
            is_later = not prompt.at or stored.created_at >= min(prompt.at, ctx.now())
            if is_later and prompt.text[:200] in stored.prompt:
                lifecycle.rewind(ctx.db, stored)


def _unanswered(ctx: Context, whole: Memory) -> Memory | None:
    """Return the first part of an exchange, if it was captured before its reply came."""
    last = conversations.exchanges(ctx.db, whole.conversation, last=1)
    return next((each for each in last if whole.content.startswith(each.content)), None)


def _todos(before: Iterable[str], changes: Iterable[Todo | TodoList]) -> tuple[str, ...]:
    """Return the list after the changes. One that was emptied is kept, with all of it done."""
    items = {}
    for item in before:
        key, _, text = item[len(OPEN) + 1 :].partition(". ")
        items[key] = text, item.startswith(DONE)
    for change in changes:
        if isinstance(change, TodoList):
            items = {} if change.items else {key: (text, True) for key, (text, _) in items.items()}
        for key, text, status in change.items if isinstance(change, TodoList) else [change]:
            old_text, was_done = items.get(key, ("", False))
            text = one_line(transcripts.own_words(text), _LONGEST_TODO) or old_text
            items[key] = (
                text,
                status in ("completed", "deleted", "cancelled") if status else was_done,
            )
    listed = (
        f"{DONE if done else OPEN} {key}. {text}" for key, (text, done) in items.items() if text
    )
    return tuple(listed)[-_MAX_TODOS:]


def _files(edits: Iterable[Edit]) -> tuple[str, ...]:
    """Return the edited paths from the project's root. Plans and scratch files lie outside it."""
    found: dict[str, None] = {}
    for path, folder in dict.fromkeys(edits):
        if path and folder and "\0" not in path + folder:
            inside = Path(os.path.realpath(Path(folder, path)))
            own, root = checkout.find(inside.parent), _root(folder)
            if own and (here := checkout.find(folder)) and own.common == here.common:
                root = own.root  # Another worktree has the same files.
            if inside.is_relative_to(root) and ".git" not in inside.parts:
                found[inside.relative_to(root).as_posix()] = None
    return tuple(map(transcripts.own_words, found))[:_MAX_FILES]


@lru_cache(maxsize=16)
def _root(folder: str) -> Path:
    found = checkout.find(folder)
    return found.root if found else Path(os.path.realpath(folder))


# Follow a conversation from folder to folder: each exchange belongs where it was typed.


class Places:
    """The projects of one conversation's folders. That of the job serves where none is known."""

    def __init__(self, ctx: Context, launched: str, *, is_named: bool) -> None:
        self._ctx = ctx
        self._launched = launched
        self._is_named = is_named
        self._known: dict[str, Context | None] = {}

    def admit(self, exchange: Exchange) -> Context | None:
        """Return the exchange's context. What of it lies in an excluded folder is withheld."""
        excluded = [turn for turn in exchange.turns if self.of(turn.folder) is None]
        exchange.work = [each for each in exchange.work if self.of(each.folder)]
        withhold(self._ctx.db, excluded)
        said = exchange.prompts or exchange.turns
        return self.of(said[-1].folder if said else "")

    def of(self, folder: str) -> Context | None:
        """Return the context of a folder, or None if it is excluded."""
        if folder not in self._known:
            ctx = self._ctx
            if os.path.isdir(folder) and not self._is_named:
                unnamed = replace(ctx, settings=replace(ctx.settings, project=""))
                ctx = enter_project(unnamed, projects.folder_in_use(self._launched, folder))
            self._known[folder] = None if capture.excludes(ctx, folder) else ctx
        return self._known[folder]


# A capture job, one batch of new exchanges at a time. It never calls a model.


BATCH_CHARS = 400_000
BATCH_EXCHANGES = 200

_REPORTED_IDS = 100


class _Batch(NamedTuple):
    exchanges: list[Exchange]
    full: bool


def step(ctx: Context, job: Job) -> bool:
    """Capture one `transcript`, one spooled `conversation`, or the files of a `backfill`."""
    sources = _sources(ctx, job)
    # A job that is taken up again after its last batch looks at its last source once more.
    finished = min(job.result.get("finished", 0), len(sources) - 1)
    source = sources[finished]
    batch = _next_batch(source)
    withhold_pauses(ctx.db, source.path if isinstance(source, Transcript) else None)
    launched = source.launch_folder() if isinstance(source, Transcript) else ""
    places = Places(ctx, launched, is_named=job.args.get("named", False))
    placed = [(here, each) for each in batch.exchanges if (here := places.admit(each))]
    position = batch.exchanges[-1].end if batch.exchanges else 0
    sizes = [each.size() for each in sources]
    done = sum(sizes[:finished]) + max(position, 0 if batch.full else sizes[finished])
    with ctx.db.transaction():
        turns, ids = 0, list[str]()
        for here, run in groupby(placed, key=itemgetter(0)):
            read = [each for _, each in run]
            new_turns, new_ids = record(here, read, job.args)
            lessons.learn(here, (event for each in read for event in each.work))
            turns, ids = turns + new_turns, ids + new_ids
        result = _result(job.result, turns, ids, finished=not batch.full)
        if conversation := _waiting(ctx, job, ids):
            result["conversation"] = conversation
        jobs.advance(ctx.db, job.id, done=done, total=max(done, sum(sizes)), result=result)
    # After the commit, since a spool is another file. Turns that are read again are recognised.
    answered = max((each.end for each in batch.exchanges if each.reply), default=0)
    source.mark_read(position, answered=answered)
    if isinstance(source, Transcript) and not batch.full:
        _learn_from_subagents(ctx, source.path, places.of)
    if folder := job.args.get("folder"):
        _follow_auto_memory(ctx, folder)
    structlog.get_logger().info("capture.applied", turns=turns, notes=len(ids))
    return batch.full or finished + 1 < len(sources)


def _sources(ctx: Context, job: Job) -> list[Source]:
    if "conversation" in job.args:
        return [Spool(ctx, job.args["conversation"])]
    paths = job.args.get("backfill") or [job.args["transcript"]]
    return [Transcript(ctx, Path(path)) for path in paths]


def _next_batch(source: Source) -> _Batch:
    taken: list[Exchange] = []
    characters = 0
    for exchange in group(source.unread()):
        taken.append(exchange)
        characters += sum(len(turn.text) for turn in exchange.turns)
        if exchange.reply and (characters >= BATCH_CHARS or len(taken) >= BATCH_EXCHANGES):
            return _Batch(taken, full=True)
    return _Batch(taken, full=False)


def _waiting(ctx: Context, job: Job, new_ids: list[str]) -> str:
    """Return the conversation's id if any of it is pending."""
    stored = memory_store.get(ctx.db, new_ids[-1]) if new_ids else None
    named = job.args.get("conversation") or job.args.get("session", "")
    conversation = stored.conversation if stored else named
    return conversation if conversations.first_pending(ctx.db, conversation) else ""


def _result(before: JobResult, turns: int, ids: list[str], *, finished: bool) -> JobResult:
    return {
        "finished": before.get("finished", 0) + finished,
        "turns": before.get("turns", 0) + turns,
        "captured": before.get("captured", 0) + len(ids),
        "new_memory_ids": [*before.get("new_memory_ids", ()), *ids][-_REPORTED_IDS:],
    }


def _learn_from_subagents(
    ctx: Context, transcript: Path, place: Callable[[str], Context | None]
) -> None:
    """Read each subagent's transcript that has grown. No command is counted twice."""
    for path in subagent_files(transcript):
        if conversations.bookmark(ctx.db, path).position == path.stat().st_size:
            continue
        with open_transcript(path) as file:
            work = list(read_work(file, agent=path.stem))
            position = file.tell()
        with ctx.db.transaction():
            for here, run in groupby(work, key=lambda each: place(each.folder)):
                if here:
                    lessons.learn(here, run)
            conversations.set_bookmark(ctx.db, path, Bookmark(position))


# Follow the notes that Claude Code saves in its own memory folder.


_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\s*", re.DOTALL)
_DESCRIPTION = re.compile(r"^description: *[\"']?(\w.*?)[\"']?$", re.MULTILINE)
_ITEM_BREAK = re.compile(r"\n\s*\n|\n(?=[-*] |#)")
_INDEX_LINE = re.compile(r"[-*] +\[[^\]]*\]\([^)]*\.md\)")


def _follow_auto_memory(ctx: Context, folder: str) -> None:
    """Bring in what Claude Code has saved for the project in `folder`."""
    saved = claude_code.auto_memory_folder(Path(folder))
    writing.follow_files(ctx, saved, claude_code.AUTO_MEMORY, _passages)


def _passages(path: Path) -> Iterator[Passage]:
    text = "\n".join(paths.decode(path.read_bytes(), "replace").splitlines())
    if front := _FRONT_MATTER.match(text):  # One fact to a file, which its description sums up.
        body, summary = text[front.end() :].strip(), _DESCRIPTION.search(front[1])
        repeated = not summary or summary[1].rstrip(".").lower() in body.lower()
        yield Passage(body if repeated or not summary else f"{summary[1]}\n{body}".strip())
    elif path.name != "MEMORY.md":
        yield Passage(text.strip())
    else:
        yield from _items(text)


def _items(index: str) -> Iterator[Passage]:
    """Yield what is written straight into the index, each item under its heading."""
    heading = ""
    for item in map(str.strip, _ITEM_BREAK.split(index)):
        if item.startswith("#"):
            title, _, item = item.partition("\n")
            heading = title.lstrip("# ") + ": " if title.startswith("##") else ""
        if item and not _INDEX_LINE.match(item):
            yield Passage(heading + item.lstrip("-* "))
