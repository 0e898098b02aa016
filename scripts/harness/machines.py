"""Several machines in one process, each with its own database, and a real bare repository."""

import subprocess
from dataclasses import replace

from nested_memory import tasks
from nested_memory.config import load_settings
from nested_memory.database import open_context
from nested_memory.memories import forgetting, writing
from nested_memory.model import Memory
from nested_memory.store import jobs, lineage
from nested_memory.store import memories as memory_store
from nested_memory.transfer import sync as transfer_sync
from scripts.harness.repository import GIT
from scripts.harness.worker import drain


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = [GIT, "-C", folder, *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def bare(path):
    path.mkdir()
    git(path, "init", "--bare")
    return path


class Machine:
    def __init__(self, path, remote, clock):
        self.ctx = open_context(load_settings(db=path), now=clock)
        self.ctx.db.execute("PRAGMA synchronous = OFF")
        self.remote = remote
        self.clock = clock

    @property
    def db(self):
        return self.ctx.db

    def configure(self, **settings):
        self.ctx = replace(self.ctx, settings=replace(self.ctx.settings, **settings))

    def add(self, content, *, sources=(), mentions=(), **fields):
        self.clock.advance(seconds=1)
        memory = Memory(**{"content": content, "created_at": self.clock(), "layer": 2, **fields})
        ids = [each.id for each in sources]
        return writing.write(self.db, memory, sources=ids, mentions=mentions).memory

    def update(self, memory, content=None, **changes):
        self.clock.advance(seconds=1)
        return writing.update(self.ctx, memory.id, content, **changes).memory

    def forget(self, memory):
        forgetting.forget(self.ctx, memory.id)

    def get(self, memory):
        return memory_store.get(self.db, memory.id)

    def memories(self):
        return memory_store.select(self.db, "ORDER BY id")

    def current(self):
        return sorted(each.content for each in self.memories() if each.current)

    def reviews(self):
        sql = "SELECT memory_id, other_id FROM review WHERE kind = 'conflict' AND verdict IS NULL"
        return [tuple(row) for row in self.db.execute(sql)]

    def state(self):
        """Return all that must be equal on two machines that have converged."""
        return {
            each.id: (
                replace(each, seq=0, digested_at=None, digested_by=None)
                if each.digested_by == "elsewhere"
                else replace(each, seq=0),
                sorted(source.id for source in lineage.sources(self.db, each.id)),
                lineage.is_firsthand(self.db, each.id),
            )
            for each in self.memories()
        }

    def enqueue_sync(self, **args):
        transfer_sync.join(self.ctx, str(self.remote))
        return tasks.enqueue(self.ctx, "sync", project=None, args=args)

    def run(self, job):
        drain(tasks.Runner(self.ctx))
        return jobs.get(self.db, job.id)

    def try_sync(self, **args):
        return self.run(self.enqueue_sync(**args))

    def sync(self, **args):
        job = self.try_sync(**args)
        assert job.status == "done", job.error
        return job.result.get("synced", {})

    def compress(self):
        return self.run(tasks.enqueue_compress(self.ctx, project=None, layer=1))


def sync(*machines):
    for machine in machines:
        machine.sync()
