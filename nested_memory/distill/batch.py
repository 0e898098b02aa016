"""One exchange with a model: the memories that it is shown, and the request that shows them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from nested_memory.config import WEEKDAYS
from nested_memory.model import REPLY_LABEL, USER_LABEL, Json, Memory, iso
from nested_memory.providers import Request
from nested_memory.store.backlog import Refused
from nested_memory.text.display import shorten, trimmed

KNOWN_LENGTH = 2_000
"""A known memory is there to be recognised, and its opening is enough for that."""

_PROMPT_LENGTH, _REPLY_LENGTH, _PROMPTS_READ = 1_200, 600, 20
_PROMPTS = Path(__file__).with_name("prompts")
_WEEKDAY = re.compile("|".join((*WEEKDAYS, "周", "星期", "曜")), re.IGNORECASE)
_TASKS = {(1, 2): "facts", (2, 2): "reconcile", (2, 3): "procedures", (3, 4): "profile"}


@dataclass(frozen=True)
class Batch:
    from_layer: int
    to_layer: int
    inputs: Sequence[Memory]
    """In the order of time."""
    known: Sequence[Memory] = ()
    problems: Mapping[str, str] = field(default_factory=dict)
    """In a second request: what was wrong with the first reply, by the input's id."""
    confirmed_at: Mapping[str, datetime] = field(default_factory=dict)
    """The time of each known memory's newest evidence, by its id."""
    refused: Mapping[str, Sequence[Refused]] = field(default_factory=dict)
    """In a second request: the memories of the first reply that failed, by the input's id."""
    stored: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """In a second request: the texts of those that passed."""
    preferences: Sequence[Memory] = ()
    """For a profile: the facts that say what the user wants."""

    @property
    def reconciles(self) -> bool:
        return self.from_layer == self.to_layer

    @property
    def is_conversation(self) -> bool:
        return any(each.is_exchange for each in self.inputs[:1])

    @cached_property
    def labelled_inputs(self) -> dict[str, Memory]:
        return {f"i{n}": memory for n, memory in enumerate(self.inputs, 1)}

    @cached_property
    def labelled_known(self) -> dict[str, Memory]:
        return {f"k{n}": memory for n, memory in enumerate(self.known, 1)}

    @cached_property
    def labelled_preferences(self) -> dict[str, Memory]:
        return {f"p{n}": memory for n, memory in enumerate(self.preferences, 1)}

    @cached_property
    def prompt(self) -> str:
        task = (
            "conversation" if self.is_conversation else _TASKS.get((self.from_layer, self.to_layer))
        )
        parts = [task, "reply", "repair" if self.problems else None]
        return "\n".join((_PROMPTS / f"{name}.txt").read_text("utf-8") for name in parts if name)

    def time_of(self, memory: Memory) -> datetime:
        return self.confirmed_at.get(memory.id, memory.created_at)

    def request(self) -> Request:
        from nested_memory.distill.reply import schema  # It imports pydantic.

        document = {
            "from_layer": self.from_layer,
            "to_layer": self.to_layer,
            **({"project": self.inputs[0].project or "none"} if self.is_conversation else {}),
            "inputs": [self._input(*each) for each in self.labelled_inputs.items()],
            "known": [self._known(*each) for each in self.labelled_known.items()],
        }
        if shown := [self._known(*each) for each in self.labelled_preferences.items()]:
            document["preferences"] = shown
        return Request(self.prompt, document, schema(), strong=self.to_layer > 2)

    def _input(self, label: str, memory: Memory) -> Json:
        optional = {
            # Models are poor at calendars, and "next Monday" cannot be dated without this.
            "weekday": _WEEKDAY.search(memory.content) and WEEKDAYS[memory.created_at.weekday()],
            "importance": memory.importance > 0.5 and memory.importance,
            "tags": list(memory.tags),
            "problem": self.problems.get(memory.id),
            "refused": [each._asdict() for each in self.refused.get(memory.id, ())],
            "stored": list(self.stored.get(memory.id, ())),
        }
        shown = {"id": label, "at": iso(self.time_of(memory)), "text": abridged(memory)}
        return shown | {name: value for name, value in optional.items() if value}

    def _known(self, label: str, memory: Memory) -> Json:
        at = self.time_of(memory)
        return {"id": label, "at": iso(at), "text": shorten(memory.content, KNOWN_LENGTH)}


def abridged(memory: Memory) -> str:
    """Return an input as the model sees it. What lasts is mostly in the user's words."""
    if not memory.is_exchange or len(memory.content) <= _PROMPT_LENGTH:
        return memory.content
    prompts = re.split(f"\n(?={USER_LABEL})", memory.prompt) if memory.prompt else []
    reply = [REPLY_LABEL + trimmed(memory.reply, _REPLY_LENGTH)] if memory.reply else []
    return "\n".join(
        [*(trimmed(each, _PROMPT_LENGTH) for each in prompts[-_PROMPTS_READ:]), *reply]
    )
