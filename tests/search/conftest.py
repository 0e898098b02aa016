import pytest

from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.search.query import Query
from nested_memory.search.ranking import search


@pytest.fixture
def hits(ctx):
    return lambda text, scope=None, **options: search(ctx, Query(text, scope, **options)).hits


@pytest.fixture
def find(hits):
    """The contents of the hits, best first."""
    return lambda text, **options: [hit.memory.content for hit in hits(text, **options)]


@pytest.fixture
def crowd(ctx, clock):
    """Store many memories in one transaction."""

    def add(contents, **fields):
        with ctx.db.transaction():
            for content in contents:
                writing.write(ctx.db, Memory(content=content, created_at=clock(), **fields))

    return add


@pytest.fixture
def distill(ctx, clock):
    """Make a fact from notes, as a compression does."""

    def add(content, *notes, **fields):
        fact = Memory(content=content, created_at=clock(), layer=2, **fields)
        stored = writing.write(ctx.db, fact, sources=[note.id for note in notes]).memory
        for note in notes:
            writing.annotate(ctx.db, note, digested_at=clock(), digested_by="model")
        return stored

    return add
