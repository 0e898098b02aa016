"""Those who take part in the fault campaign: writers, workers, a clock and a fickle model."""

import itertools
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from nested_memory import NestedMemory, NestedMemoryError, workers
from nested_memory.config import load_settings
from nested_memory.context import Clock, Context
from nested_memory.errors import DatabaseDamaged, DatabaseReplaced
from nested_memory.model import Json
from scripts.harness.model_server import Answer, Failure, faithful

PROJECTS = ("shop", "blog")
INVENTED = "424242424242"


class Receipt(NamedTuple):
    """What came of one add, and when it began and ended by `time.monotonic()`."""

    id: str | None
    text: str
    """The memory's content, or why it was refused."""
    began: float
    ended: float


class OnClock(NestedMemory):
    """The public API, on a clock of ours."""

    def __init__(self, clock: Clock, project: str | None = None) -> None:
        super().__init__(project=project)
        self._clock = clock

    @contextmanager
    def context(self) -> Iterator[Context]:
        with super().context() as ctx:
            yield replace(ctx, now=self._clock)


class SharedClock:
    """Real time plus an offset in shared memory, so that it jumps for our processes alone."""

    def __init__(self, offset: Any) -> None:
        self._offset = offset

    def __call__(self) -> datetime:
        return datetime.fromtimestamp(time.time() + self._offset.value, UTC)

    def jump_to(self, when: datetime) -> None:
        self._offset.value = when.timestamp() - time.time()


def write(number: int, clock: Clock, quotas: Any, stored: Any, receipts: Connection) -> None:
    """Add notes up to this writer's quota, for ever. Send a receipt for each, stored or not."""
    memory = OnClock(clock, PROJECTS[number % len(PROJECTS)])
    for attempt in itertools.count():
        while stored[number] >= quotas[number]:
            time.sleep(0.1)
        content = f"Service w{os.getpid()}x{attempt} listens on port {stored[number] + 1024}."
        began = time.monotonic()
        try:
            receipts.send(Receipt(memory.add(content)["id"], content, began, time.monotonic()))
            stored[number] += 1
        except NestedMemoryError as error:
            receipts.send(Receipt(None, _cause(error), began, time.monotonic()))
            time.sleep(0.2)


def _cause(error: NestedMemoryError) -> str:
    if isinstance(error, DatabaseReplaced | DatabaseDamaged):
        return "file"
    return "no space" if "space" in str(error) else str(error)


def work(clock: Clock) -> None:
    try:
        workers.run(load_settings, workers.Mode.SERVICE, now=clock)
    except NestedMemoryError:  # It cannot start on a full disk, and has logged that.
        raise SystemExit(1) from None


class FickleModel:
    """Misbehaves on a third of its calls, in one of these ways."""

    def __init__(self, seed: int) -> None:
        self.calls: Counter[str] = Counter()
        self.called = threading.Event()
        self._random = random.Random(seed)

    def __call__(self, request: Json) -> Answer | Failure:
        self.called.set()
        time.sleep(self._random.uniform(0, 0.03))
        honest = faithful(request)
        reply: Any = honest.content

        def with_each(**changes: object) -> Answer:
            return Answer(reply | {"memories": [each | changes for each in reply["memories"]]})

        faults: dict[str, Answer | Failure] = {
            "429": Failure(429, "rate_limit_error", headers={"retry-after": 1}),
            "500": Failure(500),
            "529": Failure(529, "overloaded_error"),
            "prose": Answer(f"Certainly! Here is memory {INVENTED}."),
            "refusal": Answer(f"I cannot help with {INVENTED}.", "refusal"),
            "cut off": Answer(honest.blocks()[0]["text"][:200], "max_tokens"),
            "half left out": Answer(reply | {"memories": reply["memories"][1::2]}),
            "invented source": with_each(sources=["i9999"]),
            "invented number": with_each(text=f"The limit is {INVENTED}."),
        }
        name = self._random.choice(list(faults)) if self._random.random() < 1 / 3 else "honest"
        self.calls[name] += 1
        return faults.get(name, honest)
