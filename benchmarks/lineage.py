"""Search and recall of a fact with a long history, against the same fact with none.

python -m benchmarks.lineage [--versions N] [--notes N]
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks import support
from nested_memory import NestedMemory
from nested_memory.context import Context
from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.search.recall import relevant
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from scripts.harness.home import scratch_home

_CALLS = 100
_OTHERS = 2_000
_QUESTION = "What is the timeout of the Quokka gateway?"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", type=int, default=1_000, help="how often a fact changed")
    parser.add_argument("--notes", type=int, default=500, help="how often it was confirmed")
    options = parser.parse_args(arguments)
    cases = {
        f"changed {options.versions:,} times": (options.versions, 0),
        f"confirmed {options.notes:,} times": (0, options.notes),
    }
    rows = []
    with scratch_home() as home, _filled(home.path / "plain.db", 0, 0) as plain:
        for history, sizes in cases.items():
            with _filled(home.path / f"{history}.db", *sizes) as long:
                for name, find in (("Search", _search), ("Recall", _recall)):
                    rows.append((f"{name} of a fact {history}", *_compare(find, long, plain)))
    support.print_table(["What", "Comes first", "Against no history", "Ratio"], rows)


def _fact(value: int) -> str:
    return f"The Quokka gateway has a timeout of {value} seconds"


@contextmanager
def _filled(db: Path, versions: int, notes: int) -> Iterator[Context]:
    with NestedMemory(db) as memory, memory.context() as ctx:

        def add(content: str, layer: int) -> Memory:
            new = Memory(content=content, created_at=ctx.now(), layer=layer, project=ctx.project)
            return writing.add(ctx, new).memory

        with ctx.db.transaction():
            for n in range(_OTHERS):
                add(f"Job{n} looked at the {('gateway', 'timeout', 'queue', 'build')[n % 4]}", 1)
            fact = add(_fact(versions), 2)
            for n in reversed(range(versions)):
                fact = writing.update(ctx, fact.id, _fact(n)).memory
            sources = [add(_fact(0), 1).id for _ in range(notes)]
            lineage.link(ctx.db, fact.id, sources)
            memory_store.update(ctx.db, sources, digested_at=ctx.now(), digested_by="model")
        yield ctx


def _search(ctx: Context) -> list[Memory]:
    return [hit.memory for hit in search(ctx, Query(_QUESTION, ctx.scope())).hits]


def _recall(ctx: Context) -> list[Memory]:
    return relevant(ctx, _QUESTION)[:3]


def _compare(
    find: Callable[[Context], list[Memory]], long: Context, plain: Context
) -> tuple[str, str, str]:
    first = [(each.content, each.layer) for each in find(long)[:1]] == [(_fact(0), 2)]
    times = support.interleaved(range(_CALLS), lambda _: find(long), lambda _: find(plain))
    ours, theirs = map(median, times)
    measured = f"{ours:.1f} ms against {theirs:.1f} ms"
    return "yes" if first else "no", measured, f"{ours / theirs:.1f}× the time"


if __name__ == "__main__":
    main()
