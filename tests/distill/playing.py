"""Play the model, run jobs step by step, and read the results."""

from nested_memory import providers, tasks
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from nested_memory.store.jobs import Job
from scripts.harness.model_server import Answer, document


def run_job(ctx, *, project=None, **args):
    """Run one compress job's task to its end. An error of the provider is raised."""
    job = Job(kind="compress", project=project, args=args)
    jobs.insert(ctx.db, job)
    while step(ctx, job):
        job = jobs.get(ctx.db, job.id)
    return jobs.get(ctx.db, job.id)


def step(ctx, job):
    return tasks.KINDS[job.kind].task.func.__wrapped__(ctx, providers.choose(ctx.settings), job)


def says(*memories, **rest):
    """A reply that leaves out every optional field."""
    return Answer({"memories": list(memories), **rest})


def memory(text, sources="i1", replaces="", **rest):
    return {"text": text, "sources": sources.split(), "replaces": replaces.split(), **rest}


def asked(model, part="inputs"):
    """The texts of one part of each request so far."""
    return [[each["text"] for each in document(request)[part]] for request in model.requests]


def current(ctx, layer):
    """The texts of a layer, oldest first."""
    return [
        each.content for each in reversed(memory_store.newest(ctx.db, None, layer=layer, limit=999))
    ]


def named(ctx, content, layer=2):
    return memory_store.select(ctx.db, "WHERE content = ? AND layer = ?", (content, layer))[-1]


def fresh(ctx, stored):
    return memory_store.get(ctx.db, stored.id)


def found(ctx, query):
    return [hit.memory.content for hit in search(ctx, Query(query, None)).hits]
