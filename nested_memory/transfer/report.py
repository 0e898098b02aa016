"""What an import did, or with --dry-run would do."""

from collections import Counter
from dataclasses import dataclass, field

from nested_memory.model import Json, Memory
from nested_memory.project import GLOBAL_NAME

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

    @property
    def estimated_tokens(self) -> int:
        from nested_memory import distill

        return distill.estimate_tokens(self.pending_characters, self.pending) if self.pending else 0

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
            "estimated_tokens": self.estimated_tokens,
            "projects": {name or GLOBAL_NAME: n for name, n in self.projects.items()},
            "problems": self.problems,
            "notes": list(self.notes),
        }
