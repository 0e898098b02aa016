"""The types of the API's replies. A field that was released keeps its name and meaning.

A reply is a plain dict. A field that is not required is left out when it is empty.
"""

from typing import Any, NotRequired, TypedDict

from nested_memory.model import Actor, Kind, Origin, Status
from nested_memory.store.jobs import JobArgs as JobArgs
from nested_memory.store.jobs import JobCounts as JobCounts
from nested_memory.store.jobs import JobJson as JobJson


class MemoryJson(TypedDict):
    id: str
    layer: int
    kind: Kind
    content: str
    importance: float
    created_at: str
    status: Status
    origin: Origin
    tags: NotRequired[list[str]]
    project: NotRequired[str]
    source: NotRequired[str]
    branch: NotRequired[str]
    files: NotRequired[list[str]]
    outdated: NotRequired[str]
    """Why the code that it names is gone from this checkout."""
    hidden: NotRequired[str]
    """Why it is not told here."""
    superseded_by: NotRequired[str]
    quote: NotRequired[str]
    times: NotRequired[int]
    until: NotRequired[str]
    before: NotRequired[list[str]]
    unless_ran: NotRequired[list[str]]
    held: NotRequired[int]
    """For a reminder, in `get` and `why`: how many calls it has held."""
    followed: NotRequired[int]
    """And after how many of those one of `unless_ran` then ran."""
    pinned: NotRequired[bool]
    pinned_by: NotRequired[Actor]
    muted: NotRequired[bool]
    stale: NotRequired[bool]
    guess: NotRequired[bool]
    truncated: NotRequired[bool]
    score: NotRequired[float]
    explain: NotRequired[dict[str, float]]
    """The parts of `score`. A search with `explain` gives both."""


class EntityJson(TypedDict):
    name: str
    type: str


class WriteReply(TypedDict, total=False):
    """What any write may report besides its memory."""

    redacted: list[str]
    """The kinds of secret that were removed from the text."""
    job_id: str
    """The distillation that this write made due."""
    awaits_user: list[str]
    """The ids of the user's rules that an agent asked to replace."""
    hint: str
    warnings: list[str]


class AddReply(WriteReply):
    id: str
    layer: int
    project: str | None
    similar: NotRequired[list[MemoryJson]]
    """The memories that this one may outdate."""


class UpdateReply(MemoryJson, WriteReply):
    pass


class SearchReply(TypedDict):
    results: list[MemoryJson]
    other_projects: NotRequired[list[str]]
    hint: NotRequired[str]


class ListReply(TypedDict):
    results: list[MemoryJson]
    next_cursor: str | None


class GetReply(MemoryJson):
    sources: list[MemoryJson]
    derived: list[MemoryJson]
    history: list[MemoryJson]
    digested_at: NotRequired[str]
    entities: NotRequired[list[EntityJson]]


class ForgetReply(TypedDict):
    forgotten: list[str]
    trimmed: NotRequired[list[str]]
    """The notes and exchanges that lost some sentences, under their new ids."""
    kept: NotRequired[list[str]]
    copies: NotRequired[list[str]]
    """The user's own files that may still hold the text."""
    would_also_forget: NotRequired[list[MemoryJson]]
    other_projects: NotRequired[list[str]]
    """Where else the filters match."""
    hint: NotRequired[str]


class ForgetPreview(TypedDict):
    """What a dry run of `forget_many` would delete."""

    dry_run: bool
    count: int
    selected: list[str]
    derived: list[str]
    """All else that would be deleted: earlier versions, emptied notes and what was distilled."""
    trimmed: list[str]
    remainders: list[str]
    """What would be left of the first of those."""
    damaged_copies: list[str]
    """Files of ours that cannot be edited, and would be deleted whole."""
    shared_files: list[str]
    """The files in this repository that were shared from them. These stay."""
    pinned: int
    projects: dict[str, int]
    sample: list[MemoryJson]
    other_projects: NotRequired[list[str]]


class MoveReply(TypedDict):
    moved: list[MemoryJson]
    staying: NotRequired[list[MemoryJson]]
    """Their sources, and what was distilled from them, that remain in the old project."""


class CompressReply(TypedDict):
    job_id: str
    status: str
    hint: NotRequired[str]


class StatusReply(JobJson, JobCounts):
    new_memory_id: str | None
    new_memory_ids: list[str]
    events: list[dict[str, Any]]
    """The job's last log lines."""


class JobsReply(TypedDict):
    jobs: list[JobJson]


class WorkerJson(TypedDict):
    alive: bool
    pid: NotRequired[int]
    mode: NotRequired[str]
    provider: NotRequired[str]
    started_at: NotRequired[str]
    responsive: NotRequired[bool]


class TokensJson(TypedDict):
    today: int
    daily_budget: int


class StatsReply(TypedDict):
    """The dicts of counts are keyed by layer, as text."""

    project: str | None
    layers: dict[str, int]
    pending: dict[str, int]
    most_pending: dict[str, int]
    """The most that one project has pending, which is what a threshold counts."""
    thresholds: dict[str, int]
    worker: WorkerJson
    provider: str
    tokens: TokensJson
    warnings: list[str]


class CountedEntity(EntityJson):
    mentions: int


class EntitiesReply(TypedDict):
    entities: list[CountedEntity]


class ImportGitReply(TypedDict):
    format: str
    project: str
    commits: int
    """How many were read. Those that give no reason are not kept."""
    imported: int
    duplicates: int
    reverted: int
    notes: list[str]
    """Why older commits were out of reach, if any were."""


class ProjectJson(TypedDict):
    name: str
    memories: int
    aliases: list[str]
    folders: list[str]


class ProjectsReply(TypedDict):
    project: str | None
    projects: list[ProjectJson]
    warnings: list[str]


class RenameProjectReply(TypedDict):
    project: str
    former: str
    moved: int


class ConversationJson(TypedDict):
    id: str
    project: str | None
    at: str
    """When it began."""
    opening: str
    """Its first prompt, once that has been captured."""
    chars: int
    memories: int
    recalls: int


class ConversationsReply(TypedDict):
    conversations: list[ConversationJson]


class ToldLineJson(MemoryJson):
    """A memory as it is now, with why it was told then and what that cost."""

    reason: str
    chars: int
    whole: bool
    undo: str | None
    """The step that `undo` would take back."""


class EventTotalJson(TypedDict):
    event: str
    """`start`, `subagent`, `prompt`, `file`, `command` or `failure`."""
    times: int
    chars: int


class EntryJson(TypedDict):
    conversation: str
    started_at: str
    ended_at: str
    branch: str
    project: str | None
    goal: str
    outcome: str
    next: str
    plan: str
    done: list[str]
    """The items of its to-do list that are done."""
    unfinished: bool
    files: list[str]
    commits: list[str]
    references: list[str]
    """Pull requests and tickets, such as `#88`."""


class JournalReply(TypedDict):
    entries: list[EntryJson]
    exchanges: NotRequired[list[MemoryJson]]
    """Those of the one conversation that was asked for, in order."""
    hint: NotRequired[str]


class TellingJson(EventTotalJson):
    agent: str | None
    at: str
    text: str
    """Exactly as it was told, less what was forgotten since. It is empty for old tellings."""
    told: list[ToldLineJson]


class WhyReply(TypedDict):
    conversation: ConversationJson | None
    events: list[TellingJson]


class MostToldJson(MemoryJson):
    conversations: int
    chars: int


class LessonJson(MemoryJson):
    """A learned command. The counts are conversations, before and since it was learned."""

    failed_before: int
    failed_since: int
    failed_last_month: int


class RuleJson(MemoryJson):
    """A rule or a habit. The counts are the conversations in which the user said it."""

    learned_at: str
    said_before: int
    said_since: int
    said_at: list[str]


class RulesReply(TypedDict):
    rules: list[RuleJson]


class LastMonthReply(TypedDict):
    since: str
    """30 days ago, or later if the log no longer reaches back so far."""
    conversations: int
    chars: int
    events: list[EventTotalJson]
    most_told: list[MostToldJson]
    lessons: list[LessonJson]


class ReviewItemJson(TypedDict):
    id: str
    kind: str
    question: str
    text: str
    """The likely rule, why the memory is outdated, or the shared file's path."""
    memories: list[MemoryJson]
    choices: dict[str, str]
    """What `decide` takes, each with what it would do."""
    draft: str
    """The text from which an edit starts. Empty if the item cannot be edited."""


class ReviewReply(TypedDict):
    items: list[ReviewItemJson]


class DecideReply(TypedDict):
    path: NotRequired[str]
    """The skill that was written, from the repository's root."""
    id: str
    choice: str
    memory: MemoryJson | None
    """What now holds, if the choice made or kept a memory."""
    undo: str | None
    """The id that `undo` takes, if the choice can be undone."""


class UndoReply(TypedDict):
    undone: str
    memory: MemoryJson


class SyncPreview(TypedDict):
    remote: str
    first: bool
    """Whether this machine has yet to sync with that remote."""
    leaving: dict[str, int]
    """How many memories of each project travel. Counted only for a first sync or on request."""
    staying: dict[str, int]


class SyncReply(TypedDict):
    job_id: str
    status: str
    hint: NotRequired[str]


class FileChange(TypedDict):
    action: str
    """`write`, `rewrite` or `remove`; `keep` if it is up to date; `skip` if it is left to you."""
    path: str
    text: str
    reason: str


class ShareReply(TypedDict):
    root: str
    changes: list[FileChange]
    ignored: bool
    """Whether git ignores a file that is written, so that it would never reach the team."""


class SharedFileJson(TypedDict):
    path: str
    id: str | None
    problem: str | None
    reason: str
    edited: bool


class SharedReply(TypedDict):
    files: list[SharedFileJson]
    candidates: list[MemoryJson]
    """The newest of this project's facts and procedures that are not shared."""
