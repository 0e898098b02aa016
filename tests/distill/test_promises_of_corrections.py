"""In any order of events, a corrected or forgotten value is not told, and nothing else is hidden.

CORRECTION_EXAMPLES=400 in the environment makes it a long run.

A statement is "<subject> port is <value>", and each value is used once. The model copies whole
statements up the layers, so a memory's text shows which values it holds.
"""

import itertools
import os
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.memories import forgetting, lifecycle, writing
from nested_memory.model import Memory
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from scripts.harness import Clock
from scripts.harness.model_server import document
from tests.distill.playing import run_job, says

EXAMPLES = int(os.environ.get("CORRECTION_EXAMPLES", 12))
ANY = st.integers(0, 99)


def statements(text):
    """Return the value that a text gives each subject."""
    return dict(re.findall(r"(\w+) port is (\d+)", text))


def values(text):
    return set(re.findall(r"\d{4}", text))


def copying(request):
    """Make a fact of each statement, and above L2 one memory of the whole batch."""
    asked = document(request)
    inputs = asked["inputs"]
    if asked["to_layer"] > 2:
        parts = dict.fromkeys(part for each in inputs for part in each["text"].split("; "))
        return says({"text": "; ".join(parts), "sources": [each["id"] for each in inputs]})
    facts = []
    for each in inputs:
        for subject, value in statements(each["text"]).items():
            others = asked["known"] + inputs
            conflicts = [o for o in others if statements(o["text"]).get(subject, value) != value]
            text, ids = f"{subject} port is {value}", [other["id"] for other in conflicts]
            facts.append({"text": text, "sources": [each["id"]], "replaces": ids})
    return says(*facts)


class Corrections(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clock, self.stack = Clock(), ExitStack()
        db = Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "memory.db")
        config = load_settings(db=db, l2_threshold=2, l3_threshold=1)
        self.ctx = self.stack.enter_context(opened(config, now=self.clock))
        self.ctx.db.execute("PRAGMA synchronous = OFF")
        self.subjects = ("".join(each) for each in itertools.product("bdkz", "aou", "lmnrt", "x"))
        self.values = map(str, itertools.count(3001))
        self.right = {}
        """The value of each subject that must still be found."""
        self.wrong = set()
        """The values that must not be told."""
        self.unsure = set()
        """Values that are disputed, or were forgotten in one place and also written elsewhere."""
        self.disputed = []
        """Pinned facts that the model would have replaced. Each stands until it is unpinned."""

    def teardown(self):
        self.stack.close()

    def current(self):
        return memory_store.select(self.ctx.db, "WHERE status = 'current' ORDER BY seq")

    def pick(self, n):
        current = self.current()
        return current[n % len(current)] if current else None

    def write(self, content, *, misdated=False, **fields):
        self.clock.advance(minutes=1)
        at = self.clock().replace(year=2062) if misdated else self.clock()
        writing.add(self.ctx, Memory(content=content, created_at=at, **fields))

    def state(self, subject):
        self.right[subject] = next(self.values)
        return f"{subject} port is {self.right[subject]}"

    @initialize(misdated=st.booleans())
    def begin(self, misdated):
        self.add(2, 1, misdated)
        self.add(1, 1, misdated=False)
        self.compress(1)

    @rule(facts=st.integers(1, 2), layer=st.sampled_from([1, 1, 2]), misdated=st.booleans())
    def add(self, facts, layer, misdated):
        parts = [self.state(next(self.subjects)) for _ in range(facts if layer == 1 else 1)]
        self.write("; ".join(parts), layer=layer, misdated=misdated)

    @rule(n=ANY, misdated=st.booleans())
    def say_that_it_changed(self, n, misdated):
        self.compress(1)
        facts = [each for each in self.current() if each.layer == 2 and not each.stale]
        if facts:
            fact = facts[n % len(facts)]
            [(subject, value)] = statements(fact.content).items()
            if self.right.get(subject) == value:
                self.write(self.state(subject), misdated=misdated)
                self.compress(1)
                (self.unsure if fact.pinned else self.wrong).add(value)
                if fact.pinned:
                    assert review.is_warned(self.ctx.db, "conflict", fact.id)
                    self.disputed.append(fact)

    @rule(n=ANY, part=ANY)
    def edit(self, n, part):
        memory = self.pick(n)
        if memory and not memory.stale and not values(memory.content) & (self.wrong | self.unsure):
            held = list(statements(memory.content).items())
            subject, value = held[part % len(held)]
            self.clock.advance(minutes=1)
            content = memory.content.replace(f"{subject} port is {value}", self.state(subject))
            assert writing.update(self.ctx, memory.id, content).memory.created_at == self.clock()
            self.wrong.add(value)

    @rule(n=ANY, pinned=st.booleans())
    def pin(self, n, pinned):
        if memory := self.pick(n):
            writing.update(self.ctx, memory.id, None, pinned=pinned)

    @rule()
    def unpin_all(self):
        for memory in self.current():
            if memory.pinned:
                writing.update(self.ctx, memory.id, None, pinned=False)

    @rule(n=ANY)
    def forget(self, n):
        if not (memory := self.pick(n)):
            return
        notes = lineage.source_ids(self.ctx.db, memory.id)
        result = forgetting.forget(self.ctx, memory.id)
        left = [each for each in self.current() if each.id not in notes]
        elsewhere = values(" ".join(each.content for each in left))
        gone = values(memory.content)
        if memory.layer <= 2:
            self.wrong |= gone - elsewhere
            self.unsure |= gone & elsewhere
        else:  # A value that an edit put only here goes with it.
            gone -= values(" ".join(each.content for each in self.current()))
        assert memory in result.plan.deleted
        self.right = {subject: value for subject, value in self.right.items() if value not in gone}

    @rule(layer=st.integers(1, 3))
    def compress(self, layer):
        run_job(self.ctx, layer=layer)

    @invariant()
    def a_wrong_value_is_told_only_if_pinned_and_warned_of(self):
        for fact in self.disputed:
            if (now := memory_store.get(self.ctx.db, fact.id)) and not now.current:
                self.wrong |= values(fact.content)
        warned = self.ctx.db.column("SELECT memory_id FROM warnings")
        for memory in self.current():
            if values(memory.content) & self.wrong and not memory.stale:
                assert memory.pinned and memory.id in warned, memory

    @invariant()
    def nothing_else_is_hidden(self):
        for memory in self.current():
            assert not memory.stale or values(memory.content) & (self.wrong | self.unsure), memory
            assert memory.stale == (bool(lifecycle.cause(self.ctx.db, memory)) > memory.pinned)
        for subject, value in self.right.items():
            hits = search(self.ctx, Query(subject, None, limit=50)).hits
            assert any(value in hit.memory.content for hit in hits), (subject, value)


def test_corrections_hold_in_any_order_of_events(model):
    model.default = copying
    quick = settings(
        max_examples=EXAMPLES,
        stateful_step_count=15,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: Corrections()), settings=quick)
