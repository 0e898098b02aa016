"""Tell which rows are here already, store the others, and let both sides' changes hold."""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.memories import authority, lifecycle, writing
from nested_memory.memories.writing import Draft
from nested_memory.model import Json, Memory, new_id, short_id
from nested_memory.repository.projects import GLOBAL_NAME
from nested_memory.store import index, lineage, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.tombstones import UNIQUE_ID_LENGTH

# What an import did, or with --dry-run would do.


MAX_LISTED = 1_000


@dataclass
class Report:
    format: str
    dry_run: bool = False
    imported: int = 0
    duplicates: int = 0
    """Rows that were here already, the updated ones included."""
    updated: int = 0
    forgotten: int = 0
    replaced: int = 0
    """Memories of an earlier import that the file now words differently."""
    rejected: int = 0
    redacted: int = 0
    pending: int = 0
    """Imported rows that a model will be given."""
    pending_characters: int = 0
    projects: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    """The place and the fault of the first rejected rows."""
    notes: dict[str, None] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return self.imported + self.duplicates + self.forgotten + self.rejected

    def count_new(self, memory: Memory, *, redacted: bool) -> None:
        self.imported += 1
        self.redacted += redacted
        self.projects[memory.project] += 1
        if memory.pending:
            self.pending += 1
            self.pending_characters += len(memory.content)

    def reject(self, place: str, problem: str) -> None:
        self.rejected += 1
        if len(self.problems) < MAX_LISTED:
            self.problems.append(f"{place}: {problem}")

    def note(self, text: str) -> None:
        if len(self.notes) < MAX_LISTED:
            self.notes[text] = None

    def to_json(self) -> Json:
        return {
            "format": self.format,
            "dry_run": self.dry_run,
            "imported": self.imported,
            "duplicates": self.duplicates,
            "updated": self.updated,
            "forgotten": self.forgotten,
            "replaced": self.replaced,
            "rejected": self.rejected,
            "redacted": self.redacted,
            "pending": self.pending,
            "projects": {name or GLOBAL_NAME: n for name, n in self.projects.items()},
            "problems": self.problems,
            "notes": list(self.notes),
        }


# Let a changed Markdown file retire what an earlier import of it stored.
#
# Which new line stands for which old one is a guess, so no line supersedes another. A line is
# retired if others now stand in its place. One that was only removed stays, since people trim a
# file once its rules are in memory.


class Statement(NamedTuple):
    """A memory that a file holds now."""

    file: str
    memory_id: str
    holds: bool
    """False for a decision that the file itself calls withdrawn."""


def revise(ctx: Context, statements: Sequence[Statement], *, until: int) -> int:
    """Retire the lines, stored up to `until`, that the files no longer have, and count them."""
    by_file: dict[tuple[str, str], list[Memory]] = defaultdict(list)
    for file, memory_id, _ in statements:
        if memory := memory_store.get(ctx.db, memory_id):
            by_file[file, memory.project].append(memory)
    holding = {each.memory_id for each in statements if each.holds}
    return sum(_revise(ctx, file, held, holding, until) for (file, _), held in by_file.items())


def _revise(ctx: Context, file: str, held: Sequence[Memory], holding: Set[str], until: int) -> int:
    with ctx.db.transaction():
        before = lineage.imported_from(ctx.db, file, held[0], until=until)
        earlier = {each.content: each for each in before}
        kept = earlier.keys() & {each.content for each in held}
        rewritten = {place for place, _ in _changed_lines(held, kept)}
        gone = [each for place, each in _changed_lines(before, kept) if place in rewritten]
        retired = [each for each in gone if each.current and not each.pinned]
        for each in retired:
            lifecycle.retire(ctx.db, each, None)

        def standing_for(line: Memory) -> Memory:
            has_returned = before and line.id in holding and not line.current
            return earlier.get(line.content) or (_store_again(ctx, line) if has_returned else line)

        lineage.record_import(ctx.db, file, held[0].project, [standing_for(m).id for m in held])
    return len(retired)


def _changed_lines(lines: Sequence[Memory], kept: Set[str]) -> Iterator[tuple[str, Memory]]:
    """Yield each line that only one version has, after the last line above it that both have."""
    place = ""
    for line in lines:
        if line.content in kept:
            place = line.content
        else:
            yield place, line


def _store_again(ctx: Context, memory: Memory) -> Memory:
    current = replace(
        memory, id=new_id(), created_at=ctx.now(), status="current", superseded_by=None
    )
    return writing.write(ctx.db, current).memory


_LARGE_IMPORT = 10_000


class Arrival(NamedTuple):
    draft: Draft
    stated: frozenset[str]
    """The fields that the row itself gave."""
    project: str
    """As the file names it."""
    former_projects: tuple[str, ...]
    """As imports before the project was renamed named it."""
    firsthand: bool
    overrides: tuple[str, ...]
    file: str


class Merger:
    """The state of one import."""

    def __init__(
        self, ctx: Context, report: Report, file: str, *, include_forgotten: bool = False
    ) -> None:
        self._db = db = ctx.db
        self._actor = ctx.actor
        self._file = file
        self._include_forgotten = include_forgotten
        self._report = report
        self.last_old_seq = lineage.last_seq(db)
        self.statements: list[Statement] = []
        """What the Markdown files hold, whether it was new or not."""
        self._repeats: Counter[int] = Counter()
        self._owners: dict[str, int] = {}
        """The ids that rows of this file brought along, each with a hash of its row."""
        self._renamed: dict[str, str] = {}
        self._forgotten: set[str] = set()
        self._superseded_here: list[tuple[str, str]] = []
        self._superseded_there: list[tuple[str, str | None]] = []
        """Each of these two pairs a memory with its replacement."""
        self._overrides: list[tuple[str, str]] = []
        self._conflicts: list[tuple[str, str, str]] = []
        """Memories that each side replaced, with our replacement and the file's."""

    def take(self, chunk: list[Arrival]) -> None:
        with self._transaction():
            new = [(draft, each.firsthand) for each in chunk if (draft := self._if_new(each))]
            if not self._report.dry_run:
                writing.store(self._db, [draft for draft, _ in new])
                for draft in (draft for draft, firsthand in new if firsthand):
                    lineage.mark_firsthand(self._db, draft.memory.id)
                if self._file and not self.statements:  # Those are recorded with their revisions.
                    lineage.add_to_import(self._db, self._file, (d.memory.id for d, _ in new))
        for draft, _ in new:
            self._report.count_new(draft.memory, redacted=bool(draft.redacted))

    def finish(self) -> None:
        """Follow the links that could not be followed until every row had arrived."""
        for old_id, ours, theirs in self._conflicts:
            if ours != self._ours(theirs):
                self._report.note(
                    f"{short_id(old_id)} was replaced here by {short_id(ours)}, and in the file "
                    f"by {short_id(theirs)}. Both are kept."
                )
        if self._report.dry_run or not (self._report.imported or self._report.updated):
            return
        with self._db.transaction():
            for old_id, given in self._renamed.items():
                lineage.relink_arrivals(self._db, old_id, given, after=self.last_old_seq)
            for memory_id, global_id in self._overrides:
                lineage.add_override(self._db, self._ours(memory_id), self._ours(global_id))
            if self._report.imported >= _LARGE_IMPORT:
                index.compact(self._db)
        supersessions = [(old, self._ours(new)) for old, new in self._superseded_there]
        supersessions += [(old, new) for old, new in self._superseded_here if self._built_on(old)]
        for old_id, later_id in supersessions:
            with self._db.transaction():
                if (old := memory_store.get(self._db, old_id)) and (
                    new := memory_store.get(self._db, later_id)
                ):
                    lifecycle.supersede(self._db, old, new)

    def _built_on(self, memory_id: str) -> bool:
        """Return whether this import brought something that rests on the memory."""
        above = lineage.descendants(self._db, [memory_id])
        return any(each.seq > self.last_old_seq for each in above)

    def _transaction(self) -> AbstractContextManager[None]:
        return self._db.snapshot() if self._report.dry_run else self._db.transaction()

    def _if_new(self, arrival: Arrival) -> Draft | None:
        memory_id = self._own_id(arrival) if "id" in arrival.stated else self._made_id(arrival)
        if memory_id:
            memory_id, arrival = self._revived(memory_id, arrival)
            self._overrides += [(memory_id, each) for each in arrival.overrides]
            if arrival.file:
                holds = arrival.draft.memory.current
                self.statements.append(Statement(arrival.file, memory_id, holds))
            here = memory_store.get(self._db, memory_id) or self._duplicate(arrival.draft)
            if not here and self._was_forgotten(memory_id, arrival):
                self._forgotten.add(memory_id)
                self._report.forgotten += 1
                self._report.note("What was forgotten stays out. --include-forgotten brings it in.")
                return None
            if not here:
                return arrival.draft._replace(memory=replace(arrival.draft.memory, id=memory_id))
            self._report.updated += self._merge(here, arrival)
        self._report.duplicates += 1
        return None

    def _revived(self, memory_id: str, arrival: Arrival) -> tuple[str, Arrival]:
        """Give a forgotten row a new id if the user wants it back, or has had it back before.

        Its old id stays forgotten, or the tombstone on another machine would delete it again.
        """
        draft = arrival.draft
        key = tombstones.key(memory_id, draft.memory.content)
        new_id = self._past_tombstones(key)
        if new_id != key and (self._include_forgotten or memory_store.get(self._db, new_id)):
            memory_id = self._renamed[draft.memory.id] = new_id
        if self._include_forgotten:
            draft = draft._replace(sources=tuple(map(self._past_tombstones, draft.sources)))
        return memory_id, arrival._replace(draft=draft)

    def _past_tombstones(self, key: str) -> str:
        while tombstones.has(self._db, key):
            key = _digest(key, "again")
        return key

    def _was_forgotten(self, memory_id: str, arrival: Arrival) -> bool:
        """Return whether the row was forgotten, or was distilled from something that was."""
        sources = () if arrival.firsthand else arrival.draft.sources
        keys = (tombstones.key(memory_id, arrival.draft.memory.content), *sources)
        return any(each in self._forgotten or tombstones.has(self._db, each) for each in keys)

    def _made_id(self, arrival: Arrival) -> str:
        """Return an id for a row that has none, the same one at every import."""
        memory = arrival.draft.memory
        traits = _traits(memory, arrival, arrival.project)
        # Two turns that both say "Thanks!" are two memories, so each repeat is numbered.
        repeat = self._repeats[hash(traits)] = self._repeats[hash(traits)] + 1
        for former in arrival.former_projects:
            earlier = _digest(*_traits(memory, arrival, former), repeat)
            if memory_store.get(self._db, earlier) or tombstones.has(self._db, earlier):
                return earlier
        return _digest(*traits, repeat)

    def _own_id(self, arrival: Arrival) -> str | None:
        """Return the row's id, or a new one if it is taken. None if the file repeats the row."""
        memory = arrival.draft.memory
        traits = _identity(memory, arrival)
        here = None if memory.id in self._owners else memory_store.get(self._db, memory.id)
        taken = here and _identity(here, arrival) != traits
        memory_id = memory.id
        if taken or self._owners.get(memory.id, hash(traits)) != hash(traits):
            memory_id = _digest(*traits, memory.id)
        if taken:
            self._renamed[memory.id] = memory_id
        if memory_id in self._owners:
            return None
        self._owners[memory_id] = hash(traits)
        return memory_id

    def _duplicate(self, draft: Draft) -> Memory | None:
        """Find the same memory under another id, if this side distilled the same source too."""
        there = draft.memory
        for source in sorted(self._known_sources(draft)):
            for here in lineage.peers(self._db, there, source, until=self.last_old_seq):
                if here.id not in self._owners and _wording(here) == _wording(there):
                    self._renamed[there.id] = here.id
                    return here
        return None

    def _known_sources(self, draft: Draft) -> set[str]:
        """Return the sources that mean something outside the file, by their ids here."""
        return {self._ours(each) for each in draft.sources if len(each) >= UNIQUE_ID_LENGTH}

    def _ours(self, memory_id: str | None) -> str:
        return self._renamed.get(memory_id or "", memory_id or "")

    def _merge(self, here: Memory, arrival: Arrival) -> bool:
        """Add what the file knows of a stored memory, and return whether that was anything."""
        db, draft = self._db, arrival.draft
        if self._actor != "user" and authority.is_protected(db, here):
            return False
        state = self._supersession(here, draft.memory) | _progress(db, here, draft.memory)
        labels = _labels(here, arrival)
        sources = self._known_sources(draft) - {here.id, *lineage.source_ids(db, here.id)}
        sources = {each for each in sources if not tombstones.has(db, each)}
        known = {entity.name.casefold() for entity in memory_store.entities_of(db, here.seq)}
        mentions = [each for each in draft.mentions if each.name.casefold() not in known]
        changed = bool(state or labels or sources or mentions)
        if changed and not self._report.dry_run:
            writing.annotate(db, here, mentions=mentions, **labels)
            lineage.link(db, here.id, sources)
            if arrival.firsthand:
                lineage.mark_firsthand(db, here.id)
            if state:
                lifecycle.assign(db, memory_store.find(db, here.id), **state)
        return changed

    def _supersession(self, here: Memory, there: Memory) -> Json:
        """Return the changes that make a supersession on either side hold here."""
        if there.current:
            if here.superseded_by:
                self._superseded_here.append((here.id, here.superseded_by))
            return {}
        successor = memory_store.get(self._db, self._ours(there.superseded_by))
        if here.current:
            if successor and lineage.latest(self._db, successor.id).id == here.id:
                return {}  # The two sides chose opposite ways. One of the pair must stay current.
            self._superseded_there.append((here.id, there.superseded_by))
            return {"status": "superseded", "superseded_by": there.superseded_by}
        if here.superseded_by and there.superseded_by and not successor:
            self._conflicts.append((here.id, here.superseded_by, there.superseded_by))
        return {}


def _progress(db: Database, here: Memory, there: Memory) -> Json:
    """Return the changes that mark it distilled if it was there, unless a rebuild needs it."""
    if there.digested_by in (None, "excluded") or here.digested_by not in (None, "offline"):
        return {}
    if there.digested_by == here.digested_by:
        return {}
    if any(above.stale and above.current for above in lineage.derived(db, here.id)):
        return {}
    return {"digested_at": there.digested_at, "digested_by": there.digested_by}


def _labels(here: Memory, arrival: Arrival) -> Json:
    there = arrival.draft.memory
    changes: Json = {}
    if there.pinned and not here.pinned:
        changes |= {"pinned": True, "pinned_by": there.pinned_by}
    if there.muted and not here.muted:
        changes["muted"] = True
    if there.cues and not here.cues:
        changes["cues"] = there.cues
    if there.reconciled and not here.reconciled and "reconciled" in arrival.stated:
        changes["reconciled"] = True
    if here.project == arrival.project != there.project:  # We have learnt our name for it since.
        changes["project"] = there.project
    return changes


def _identity(memory: Memory, arrival: Arrival) -> tuple[object, ...]:
    """Return what must agree for two rows with one id to be one memory."""
    if len(memory.id) >= UNIQUE_ID_LENGTH:
        return (_wording(memory),)
    return _traits(memory, arrival, memory.project if "project" in arrival.stated else "")


def _traits(memory: Memory, arrival: Arrival, project: str) -> tuple[object, ...]:
    created = memory.created_at.isoformat() if "created_at" in arrival.stated else ""
    source = memory.source if "source" in arrival.stated else ""
    return _wording(memory), memory.layer, project, created, source


def _wording(memory: Memory) -> str:
    """Return the text without what an editor may change in saving it."""
    return " ".join(unicodedata.normalize("NFC", memory.content).split())


def _digest(*parts: object) -> str:
    """Hash the parts to an id. Any change here would import old rows a second time."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]
