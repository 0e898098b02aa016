"""What setup or uninstall is about to do. Making a plan changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    summary: str
    apply: Callable[[], object]
    details: Sequence[str] = ()
    essential: bool = False
    """If it fails, the steps after it are not tried."""


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    allow_tools: bool = False
    """Whether hosts are to run our tools, except forget, without asking the user each time."""

    def add(self, step: Step | None) -> None:
        """Add a step, once. None means that it has nothing left to do."""
        if step and all(step.summary != each.summary for each in self.steps):
            self.steps.append(step)
