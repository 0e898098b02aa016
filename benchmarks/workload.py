"""A large database in the proportions that long use gives, and a full injection log."""

import random
import tomllib
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from nested_memory.memories import writing
from nested_memory.model import REPLY_LABEL, USER_LABEL, Memory
from nested_memory.store import hookstate, told
from scripts.harness import REPO

SHOP = tomllib.loads((REPO / "scripts/harness/data/software.toml").read_text("utf-8"))["shop"]
NOTES = list(SHOP["notes"].values())
FILES = [f"src/part{n % 40}/module{n}.py" for n in range(2_000)]

_KINDS = {"exchange": 60, "commit": 15, "note": 10, "fact": 14, "procedure": 0.95, "profile": 0.05}
_LAYERS = {"fact": 2, "procedure": 3, "profile": 4}
_EXCHANGES_IN_A_CONVERSATION = 7
_START = datetime(2023, 1, 1, tzinfo=UTC)


class Writer:
    """Writes text whose words follow Zipf's law: those of the notes, and a long tail of names."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self._words = [
            *dict.fromkeys(" ".join(NOTES).split()),
            *(f"name{n}x" for n in range(30_000)),
        ]
        self._words[:0] = ["the", "to", "a", "and", "in", "is", "of", "that", "it", "for", "now"]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))
        self._file_weights = list(accumulate(1 / rank for rank in range(1, len(FILES) + 1)))

    def text(self, words):
        return " ".join(self.chance.choices(self._words, cum_weights=self._weights, k=words)) + "."

    def files(self, count):
        return tuple({*self.chance.choices(FILES, cum_weights=self._file_weights, k=count)})


def fill(ctx, size):
    """Store `size` memories in the context's project."""
    writer, exchanges, drafts = Writer(0), 0, []
    for number, kind in enumerate(writer.chance.choices([*_KINDS], _KINDS.values(), k=size)):
        at = _START + timedelta(minutes=10 * number)
        fields = _fields(writer, kind, f"c{exchanges // _EXCHANGES_IN_A_CONVERSATION}")
        exchanges += kind == "exchange"
        done = {"digested_at": at, "digested_by": "excluded"}
        memory = Memory(created_at=at, project=ctx.project, **done, **fields)
        drafts.append(writing.Draft(memory, (), (), ()))
        if len(drafts) == 5_000 or number == size - 1:
            writing.store(ctx.db, drafts)
            drafts = []


def fill_log(ctx):
    with hookstate.opened(ctx.settings.db) as state, state.transaction():
        for number in range(told.MAX_TELLINGS):
            event = told.Event("start", f"earlier-{number}", "", ctx.project, _START)
            told.listener(state, event, fresh=True)
            entries = [
                told.Entry(f"{number:08}{n:08}", "a procedure", 100, True) for n in range(12)
            ]
            told.record(state, event, entries, "x" * 1_200)


def _fields(writer, kind, conversation):
    chance = writer.chance
    if kind == "exchange":
        prompt = f"{USER_LABEL}{writer.text(chance.randint(5, 40))}\n"
        return {
            "content": prompt + REPLY_LABEL + writer.text(chance.randint(20, 200)),
            "reply_start": len(prompt),
            "origin": "conversation",
            "conversation": conversation,
            "source": f"claude-code:{conversation}",
            "branch": "main",
            "importance": 0.3,
            "files": writer.files(chance.randint(0, 3)),
        }
    if kind == "commit":
        return {"content": writer.text(50), "origin": "commit", "files": writer.files(3)}
    subject = chance.choice(NOTES) if chance.random() < 0.1 else writer.text(12)
    return {
        "content": f"{subject} {writer.text(4)}",
        "layer": _LAYERS.get(kind, 1),
        "origin": "agent",
        "importance": round(chance.random(), 1),
        "files": writer.files(chance.random() < 0.2),
    }
