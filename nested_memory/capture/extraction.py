"""Notes with a model: distillation's exchange and checks, from layer 0, the turns, to L1."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from nested_memory import distill
from nested_memory.capture import offline
from nested_memory.capture.offline import Note
from nested_memory.capture.turns import Turn
from nested_memory.context import Context
from nested_memory.job import Job
from nested_memory.model import Memory
from nested_memory.providers import BudgetSpent, Outage, Provider
from nested_memory.providers.base import CUT_OFF

_TASK = Path(__file__).with_name("notes.txt")


class _Conversation(distill.Batch):
    @cached_property
    def prompt(self) -> str:
        return f"{_TASK.read_text('utf-8')}\n{super().prompt}"


def notes(ctx: Context, model: Provider, job: Job, turns: list[Turn]) -> list[Note]:
    """Turns that the replies fail twice are left to the offline rule."""
    inputs = [_as_input(ctx, number, turn) for number, turn in enumerate(turns)]

    def ask(part: list[Memory], problems: dict[str, str]) -> distill.Verdict:
        batch = _Conversation(0, 1, part, problems=problems)
        request = batch.request()
        for shown, memory in zip(request.document["inputs"], part, strict=True):
            shown["role"] = turns[memory.seq].role
        return distill.check(batch, distill.ask(ctx, model, job, request))

    first = ask(inputs, {})
    items, failed = first.items, [each for each in inputs if each.id in first.failed]
    # Waiting would mean paying for the first request again, perhaps without end.
    with suppress(Outage, BudgetSpent):
        for part in _halves(failed) if CUT_OFF in first.failed.values() else [failed]:
            if any(offline.is_substantial(turns[each.seq]) for each in part):
                second = ask(part, first.failed)
                items += second.items
                failed = [each for each in failed if each not in part or each.id in second.failed]
    extracted = {item.text: _note(item) for item in items}
    by_rule = offline.notes(ctx, [turns[each.seq] for each in failed])
    return sorted([*extracted.values(), *by_rule], key=lambda note: note.memory.created_at)


def _as_input(ctx: Context, number: int, turn: Turn) -> Memory:
    return replace(offline.as_memory(ctx, turn), layer=0, seq=number)


def _halves(inputs: list[Memory]) -> list[list[Memory]]:
    return [inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]]


def _note(item: distill.Item) -> Note:
    last = item.sources[-1]
    memory = Memory(
        content=item.text,
        created_at=last.created_at,
        project=last.project,
        source=last.source,
        tags=item.tags,
        cues=item.cues,
        importance=last.importance if item.importance is None else item.importance,
    )
    return Note(memory, item.entities)
