"""Three machines converge after random operations, syncs and partitions.

Set NMEM_TEST_SEEDS to try more seeds.
"""

import os
import random

import pytest

from nested_memory.memories import lifecycle, steering
from nested_memory.model import Entity
from nested_memory.store import lineage
from scripts.harness.machines import git, sync

SEEDS = int(os.environ.get("NMEM_TEST_SEEDS", 3))
OPERATIONS = 90


class World:
    def __init__(self, seed, machines, remote):
        self.random = random.Random(seed)
        self.machines = machines
        self.remote = remote
        self.offline = set()
        self.sources = {}
        """Every memory ever written, with what it was distilled from."""
        self.forgotten = set()
        self.earlier = {}
        """The memories that each one replaced, on any machine."""

    def act(self):
        machine = self.random.choice(self.machines)
        # The oldest few, so that machines often change the same memories. Ids differ in each run.
        current = sorted((m for m in machine.memories() if m.current), key=lambda m: m.created_at)
        actions = [self.add, self.sync, self.sync, self.sync, self.partition]
        if len(current) > 1:
            actions += [self.edit, self.edit, self.label, self.move, self.distill, self.distill]
            actions += [self.confirm, self.supersede, self.forget]
        self.random.choice(actions)(machine, *self.random.sample(current[:5], min(2, len(current))))
        for each in machine.memories():
            self.sources.setdefault(each.id, set()).update(lineage.source_ids(machine.db, each.id))
            self.earlier.setdefault(each.superseded_by, set()).add(each.id)

    def may_be_gone(self, memory_id, seen=frozenset()):
        """Tell whether it was forgotten, or is a version or a neighbour of what may be gone."""
        later = {each for each, earlier in self.earlier.items() if each and memory_id in earlier}
        above = {each for each, sources in self.sources.items() if memory_id in sources}
        causes = {*self.sources[memory_id], *later, *above} - seen
        seen |= {memory_id}
        return memory_id in self.forgotten or any(self.may_be_gone(each, seen) for each in causes)

    def text(self):
        """Return a new value of one of a few facts, or now and then a repeat of an old one."""
        subject = self.random.choice(["gateway port", "worker timeout", "cache size"])
        return f"The staging {subject} is {self.random.randrange(1000, 1008)}."

    def add(self, machine, *_):
        named = Entity(self.random.choice(["Redis", "redis"]), self.random.choice(["tool", "db"]))
        for layer in (1, 2):
            machine.add(self.text(), layer=layer, mentions=[named])

    def edit(self, machine, memory, _):
        machine.update(memory, self.text())

    def label(self, machine, memory, _):
        options = {"pinned": not memory.pinned, "importance": self.random.random(), "tags": ("a",)}
        name = self.random.choice(list(options))
        machine.update(memory, **{name: options[name]})

    def move(self, machine, memory, _):
        steering.move(machine.ctx, [memory], project=self.random.choice(["", "a", "b"]), layer=None)

    def distill(self, machine, *sources):
        layer = max(each.layer for each in sources) + 1
        if layer <= 4:
            made = machine.add(self.text(), layer=layer, sources=sources, origin="model")
            lifecycle.refresh(machine.db, [made.id])

    def confirm(self, machine, memory, note):
        if note.layer < memory.layer and not lineage.source_ids(machine.db, memory.id):
            lineage.mark_firsthand(machine.db, memory.id)
            lineage.link(machine.db, memory.id, [note.id])

    def supersede(self, machine, old, new):
        if old.layer == new.layer:
            lifecycle.supersede(machine.db, old, new)

    def forget(self, machine, memory, _):
        before = {each.id for each in machine.memories()}
        machine.forget(memory)
        self.forgotten |= before - {each.id for each in machine.memories()}

    def sync(self, machine, *_):
        if machine in self.offline:
            away = self.remote.rename(self.remote.with_name("away"))
            assert machine.try_sync().status == "failed"
            away.rename(self.remote)
        else:
            machine.sync(purge=self.random.random() < 0.1)

    def partition(self, machine, *_):
        self.offline = {each for each in self.machines if self.random.random() < 0.3}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_three_machines_converge(seed, machine, remote):
    machines = [machine(name) for name in "abc"]
    world = World(seed, machines, remote)
    for _ in range(OPERATIONS):
        world.act()

    newcomer = machine("new")
    heads = []
    while len(heads) < 2 or heads[-1] != heads[-2]:
        assert len(heads) < 6, "The machines keep answering each other."
        sync(*machines, newcomer)
        heads.append(git(remote, "rev-parse", "nested-memory"))

    final = machines[0].state()
    for each in (*machines, newcomer):
        assert each.state() == final
    assert not world.forgotten & final.keys()
    assert [e for e in world.sources.keys() - final.keys() if not world.may_be_gone(e)] == []
    for memory in newcomer.memories():
        assert lineage.latest(newcomer.db, memory.id).superseded_by is None
