"""Whatever happens in whatever order: nothing is lost, all is found, the current decision wins."""

import itertools
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.memories import forgetting, writing
from nested_memory.model import Memory
from nested_memory.providers.base import Outage
from nested_memory.search import indexing
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.store import jobs, lineage
from nested_memory.store import memories as memory_store
from scripts.harness import Clock
from scripts.harness.model_server import Answer, Failure, document, faithful
from tests.distill.playing import run_job, says

TOPICS = st.sampled_from(["cache", "queue", "editor"])
MISHAPS = {
    "prose": Answer("Certainly!"),
    "refusal": Answer("", "refusal"),
    "cut off": Answer('{"memories": [{"te', "max_tokens"),
    "invention": says({"text": "invented 987654", "sources": ["i1"]}),
    "outage": Failure(529),
}


def topic_of(text):
    return text.split()[0]


def attentive(request):
    """Keep every input, and name all else on its topic as conflicting, be it older or newer."""
    asked = document(request)
    if asked["to_layer"] > 2:
        return faithful(request)

    def conflicts(note):
        others = (each for each in asked["known"] + asked["inputs"] if each is not note)
        return [each["id"] for each in others if topic_of(each["text"]) == topic_of(note["text"])]

    return says(
        *(
            {"text": n["text"], "sources": [n["id"]], "replaces": conflicts(n)}
            for n in asked["inputs"]
        )
    )


class Use(RuleBasedStateMachine):
    def __init__(self, model):
        super().__init__()
        self.model, self.clock, self.stack = model, Clock(), ExitStack()
        db = Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "memory.db")
        config = load_settings(db=db, l2_threshold=3, l3_threshold=2)
        self.ctx = self.stack.enter_context(opened(config, now=self.clock))
        self.ctx.db.execute("PRAGMA synchronous = OFF")
        self.acknowledged, self.forgotten, self.written = {}, set(), 0
        self.undecided = set()
        """Topics on which a forget or a fall-back has taken the last word away."""

    def teardown(self):
        self.stack.close()

    def statement(self, topic):
        self.clock.advance(minutes=1)
        self.written += 1
        return f"{topic} choice{self.written}x"

    def pick(self, n):
        everything = memory_store.select(self.ctx.db, "ORDER BY seq")
        return everything[n % len(everything)]

    @initialize(topics=st.lists(TOPICS, min_size=2, max_size=5))
    def begin(self, topics):
        for topic in topics:
            self.add(topic, 1, imported=False)

    @rule(topic=TOPICS, layer=st.sampled_from([1, 1, 2]), imported=st.booleans())
    def add(self, topic, layer, imported):
        content = self.statement(topic)
        at = self.clock().replace(year=2020) if imported else self.clock()
        memory = writing.add(self.ctx, Memory(content=content, created_at=at, layer=layer)).memory
        self.acknowledged[memory.id] = memory

    @precondition(lambda self: self.acknowledged)
    @rule(n=st.integers(0, 99))
    def update(self, n):
        old = lineage.latest(self.ctx.db, self.pick(n).id)
        if old.layer <= 2:
            new = writing.update(self.ctx, old.id, self.statement(topic_of(old.content))).memory
            self.acknowledged[new.id] = new
            assert lineage.latest(self.ctx.db, old.id).id == new.id

    @precondition(lambda self: self.acknowledged)
    @rule(n=st.integers(0, 99))
    def forget(self, n):
        target = self.pick(n)
        for gone in forgetting.forget(self.ctx, target.id).plan.deleted:
            self.acknowledged.pop(gone.id, None)
        if target.layer <= 2:
            self.forgotten.add((target.content, target.layer))
            self.undecided.add(topic_of(target.content))

    @rule(layer=st.integers(1, 3), mishaps=st.lists(st.sampled_from(list(MISHAPS)), max_size=3))
    def compress(self, layer, mishaps):
        self.model.script = [MISHAPS[name] for name in mishaps]
        with suppress(Outage):
            run_job(self.ctx, layer=layer)
            assert memory_store.count_pending(self.ctx.db, None)[layer] == 0
        if len(mishaps) > 1:
            self.undecided |= {topic_of(each.content) for each in self.acknowledged.values()}

    @rule(last=st.sampled_from(range(30)))
    def crash(self, last):
        """Cut a job short at some write. SQLite then rolls back, as it does after a kill."""
        db, writes = self.ctx.db, itertools.count()

        def trace(sql):
            if sql.startswith(("INSERT", "UPDATE")) and next(writes) == last:
                db.interrupt()

        self.model.script = []
        db.set_trace_callback(trace)
        with suppress(db.DatabaseError):
            run_job(self.ctx, layer=1)
        db.set_trace_callback(None)
        db.rollback()

    @rule()
    def the_latest_word_on_each_topic_wins(self):
        self.compress(1, [])
        facts = memory_store.newest(self.ctx.db, None, layer=2, limit=999)
        latest = {
            topic_of(each.content): each.content
            for each in sorted(self.acknowledged.values(), key=memory_store.position)
        }
        for topic in latest.keys() - self.undecided:
            assert [f.content for f in facts if topic_of(f.content) == topic] == [latest[topic]]

    @invariant()
    def what_was_acknowledged_is_kept_and_found(self):
        for memory in self.acknowledged.values():
            stored = memory_store.get(self.ctx.db, memory.id)
            assert stored.content == memory.content
            word = memory.content.split()[1]
            hits = search(self.ctx, Query(word, None, history=not stored.current, limit=50)).hits
            assert any(word in hit.memory.content for hit in hits)

    @invariant()
    def no_batch_is_half_applied(self):
        results = (job.result for job in jobs.recent(self.ctx.db, 999))
        recorded = {each for result in results for each in result.get("new_memory_ids", ())}
        stored = {memory.id for memory in memory_store.select(self.ctx.db, "")}
        assert stored <= recorded | self.acknowledged.keys()

    @invariant()
    def nothing_is_invented_doubled_revived_or_outdated(self):
        everything = memory_store.select(self.ctx.db, "")
        facts = [each.content for each in everything if each.layer == 2 and each.current]
        assert len(facts) == len(set(facts))
        for memory in everything:
            assert "invented" not in memory.content
            assert (memory.content, memory.layer) not in self.forgotten
            assert not lineage.latest(self.ctx.db, memory.id).superseded_by
            if memory.layer > 2 and memory.current and not memory.stale:
                sources = lineage.sources(self.ctx.db, memory.id)
                assert sources and all(each.current and not each.stale for each in sources)
        assert indexing.problems(self.ctx.db) == []


def test_the_promises_hold_in_any_order_of_events(model):
    model.default = attentive
    quick = settings(
        max_examples=20,
        stateful_step_count=20,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: Use(model)), settings=quick)
