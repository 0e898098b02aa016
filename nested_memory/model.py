"""What a memory is, and who acts on it. Every other module speaks in these terms."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from nested_memory.errors import InvalidInput

Actor = Literal["user", "agent", "model"]

_AGENT_VARIABLES = (
    "AI_AGENT",
    "CLAUDECODE",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCLAW_SHELL",
    "OPENCODE",
)


def actor_in_shell() -> Actor:
    """Return who started this process from a shell."""
    return "agent" if any(map(os.environ.get, _AGENT_VARIABLES)) else "user"


def require_user(actor: Actor, act: str) -> None:
    """Raise unless the user is acting. `act` completes "Only the user can …"."""
    if actor != "user":
        raise InvalidInput(
            f"Only the user can {act}, and this came from an agent. "
            "They can do it in `nmem ui`, or with `nmem` in a terminal of their own."
        )


LAYER_NAMES = {1: "episodic", 2: "semantic", 3: "procedural", 4: "meta"}
TOP_LAYER = 4
SHORT_ID_LENGTH = 8
DETAIL = 0.4
"""Up to this importance, a fact from one conversation is told only when its subject comes up."""
GLOBAL = ""
"""The project of a memory that applies everywhere."""

USER_LABEL = "User: "
REPLY_LABEL = "Assistant: "
"""How the sides of a captured exchange open. `Memory.reply_start` tells them apart."""
APPROVED_PLAN = "The user approved this plan."
"""Opens the reply of an exchange that holds a plan."""
DONE, OPEN = "[x]", "[ ]"
"""How the items of `Memory.todos` open."""


TEAM_SOURCE = "shared"
"""Opens the `source` of what is followed from a teammate's shared file."""

JOURNAL_SOURCE = "journal"
"""The `source` of what a model wrote of a conversation for the journal."""

INSTRUCTIONS_SOURCE = "instructions:"
"""Opens the `source` of a line of an instruction file that is kept to be compared with a rule."""
Scope = tuple[str, ...] | None
"""The projects that a read covers. None covers all of them."""

Json = dict[str, Any]
Status = Literal["current", "superseded"]

Origin = Literal["user", "agent", "conversation", "commands", "commit", "file", "model"]
"""Who wrote a memory: the user, an agent's tool call, capture, git, a file, or the model."""

Kind = Literal[
    "note",
    "exchange",
    "entry",
    "commit",
    "evidence",
    "fact",
    "rule",
    "habit",
    "procedure",
    "lesson",
    "profile",
]
"""What a memory is. A rule rests on the user's quoted words, and a habit on what they ask for in
many conversations. A lesson rests on failed commands, of which each evidence tells of one."""
Distiller = Literal["model", "offline", "set_aside", "excluded", "elsewhere"]
"""What ended a memory's wait for the next layer.

An `excluded` one never becomes pending again. One marked `elsewhere` waits on another machine.
"""
_KINDS: dict[int, Kind] = {2: "fact", 3: "procedure", 4: "profile"}


def new_id() -> str:
    return os.urandom(8).hex()


def short_id(full_id: str) -> str:
    return full_id[:SHORT_ID_LENGTH]


def utc_now() -> datetime:
    return datetime.now(UTC)


def iso(when: datetime) -> str:
    """Format a time as replies show it: UTC, to the second."""
    return when.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


class Entity(NamedTuple):
    name: str
    type: str = "concept"


@dataclass(frozen=True, kw_only=True)
class Memory:
    """One row of any layer. Its text never changes: a correction is a new memory."""

    content: str
    created_at: datetime
    """When the thing happened. An import or a distilled memory is stored later."""
    id: str = field(default_factory=new_id)
    seq: int = 0
    """Position in this database; 0 until stored. It breaks ties in `created_at`."""
    layer: int = 1
    project: str = GLOBAL
    tags: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    """Other words by which someone would look for it."""
    importance: float = 0.5
    source: str = ""
    origin: Origin = "user"
    conversation: str = ""
    """The host's id of the conversation that it was captured from."""
    branch: str = ""
    files: tuple[str, ...] = ()
    """The paths that it is tied to, from the repository's root and with forward slashes."""
    commands: tuple[str, ...] = ()
    """In a captured exchange: the programs that ran, such as `git commit`, with no arguments."""
    made: tuple[str, ...] = ()
    """In a captured exchange: the commits and pull requests that its commands made."""
    uncommitted: bool = False
    """In a captured exchange: whether a file was changed after its last commit."""
    todos: tuple[str, ...] = ()
    """In a captured exchange that changed the to-do list: all its items, as in `[x] 1. Add it`."""
    reply_start: int = 0
    """In a captured exchange: where in `content` the user's words end and the reply begins."""
    guess: bool = False
    """Promoted from captured text by keywords alone. It is found, but never told as a fact."""
    status: Status = "current"
    superseded_by: str | None = None
    quote: str = ""
    """The user's words on which it rests. Once they are found, the whole sentence."""
    quote_found: bool = False
    """Whether code has found the quote in what the user typed."""
    times: int = 0
    """In how many conversations it was said."""
    until: str = ""
    """The last local day on which it holds, as an ISO date."""
    before: tuple[str, ...] = ()
    """The commands at which it is due."""
    unless_ran: tuple[str, ...] = ()
    """The commands that satisfy it."""
    pinned: bool = False
    pinned_by: Actor = "user"
    muted: bool = False
    """The user does not want it told. It is still found."""
    stale: bool = False
    """Holds a value that was corrected or forgotten, so it is not told."""
    reconciled: bool = True
    """False for a fact written straight to L2 that no model has compared with the others yet."""
    digested_at: datetime | None = None
    digested_by: Distiller | None = None

    @property
    def current(self) -> bool:
        return self.status == "current"

    @property
    def pending(self) -> bool:
        """Return whether the next layer has yet to consider it."""
        waiting = self.digested_at is None and self.layer < TOP_LAYER
        return waiting and self.current and not self.stale

    @property
    def pinned_by_user(self) -> bool:
        return self.pinned and self.pinned_by == "user"

    @property
    def has_authority(self) -> bool:
        """Return whether it is a standing instruction: the user pinned, wrote or said it."""
        stated = self.origin == "user" or self.quote_found
        return self.pinned_by_user or (self.layer > 1 and stated)

    @property
    def kind(self) -> Kind:
        if self.origin == "commands":
            return "evidence" if self.layer == 1 else "lesson"
        if self.origin == "commit":
            return "commit"
        if self.layer == 1 and self.source == JOURNAL_SOURCE and self.conversation:
            return "entry"
        if self.layer == 1:
            return "exchange" if self.origin == "conversation" or self.conversation else "note"
        if self.layer == 3 and self.times:
            return "habit"
        return "rule" if self.quote_found else _KINDS[self.layer]

    @property
    def is_exchange(self) -> bool:
        return self.kind == "exchange"

    @property
    def is_observation(self) -> bool:
        """Return whether it is a habit that was only counted, and that nobody has judged."""
        return self.kind == "habit" and self.origin == "conversation"

    @property
    def commits(self) -> bool:
        """Return whether it is an exchange that committed or published work."""
        return bool(self.made or {"git commit", "git push", "gh pr merge"} & {*self.commands})

    @property
    def is_plan(self) -> bool:
        return self.reply.startswith(APPROVED_PLAN)

    @property
    def acts(self) -> bool:
        """Return whether, as an exchange, it changed files or to-dos, committed or had a plan."""
        return bool(self.files or self.todos or self.commits or self.is_plan)

    @property
    def from_team(self) -> bool:
        return self.origin == "file" and self.source.startswith(f"{TEAM_SOURCE}:")

    @property
    def instruction_file(self) -> str:
        """Return the file, such as CLAUDE.md, of which it is a line that may overturn a rule."""
        is_line = self.origin == "file" and self.source.startswith(INSTRUCTIONS_SOURCE)
        return self.source.removeprefix(INSTRUCTIONS_SOURCE) if is_line else ""

    @property
    def is_narrative(self) -> bool:
        """Return whether it is an account of what happened, and no statement that stands alone."""
        return self.kind in ("exchange", "entry", "commit")

    @property
    def prompt(self) -> str:
        """Return the user's side of an exchange, with its labels."""
        return self.content[: self.reply_start].rstrip()

    @property
    def typed(self) -> str:
        """Return the same without the labels."""
        return f"\n{self.prompt}".replace(f"\n{USER_LABEL}", "\n")[1:]

    @property
    def reply(self) -> str:
        """Return the assistant's side of an exchange."""
        return self.content[self.reply_start :].removeprefix(REPLY_LABEL)

    def to_json(self) -> Json:
        """Return the public form. Empty fields are left out, since an agent pays for each."""
        optional = {
            "tags": list(self.tags),
            "project": self.project,
            "source": self.source,
            "branch": self.branch,
            "files": list(self.files),
            "superseded_by": self.superseded_by,
            "quote": self.quote,
            "times": self.times,
            "until": self.until,
            "before": list(self.before),
            "unless_ran": list(self.unless_ran),
            "pinned": self.pinned,
            "pinned_by": self.pinned and self.pinned_by,
            "muted": self.muted,
            "stale": self.stale,
            "guess": self.guess,
        }
        return {
            "id": self.id,
            "layer": self.layer,
            "kind": self.kind,
            "content": self.content,
            "importance": self.importance,
            "created_at": iso(self.created_at),
            "status": self.status,
            "origin": self.origin,
            **{name: value for name, value in optional.items() if value},
        }
