"""Retrieval quality through the public import and search, beside its baselines.

python -m benchmarks.recall DATA [--semantic MODEL]
"""

import argparse
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from statistics import mean
from unittest import mock

from benchmarks import datasets, support
from nested_memory import NestedMemory
from nested_memory.search import semantic
from nested_memory.search.recall import relevant
from nested_memory.store import index
from nested_memory.store import memories as memory_store
from nested_memory.text.languages import FUNCTION_WORDS
from scripts.harness import samples
from scripts.harness.home import Home, scratch_home
from scripts.harness.samples import Corpus

Method = Callable[[str, int], list[int]]
"""From a question and a limit to the positions of the memories found."""

RECALLED = 3


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with locomo/ and cmrc2018/trial.json")
    parser.add_argument("--semantic", default="", metavar="MODEL", help="adds two columns")
    options = parser.parse_args(arguments)
    conversations = list(datasets.locomo(options.data / "locomo"))
    chinese = datasets.cmrc(options.data / "cmrc2018" / "trial.json")
    with scratch_home() as home, ExitStack() as stack:
        bench = _Bench(home, stack, options.semantic)
        header = ["Set", "Questions", "Plain FTS5", "With stemming", "nested-memory"]
        header += ["Vectors only", "With `semantic`"] if options.semantic else []
        support.print_table(header, _search_rows(bench, conversations, chinese))
        support.print_table(
            ["Prompts", "Memories", "Precision", "Recall", "Unrelated prompts left alone"],
            _recall_rows(bench, [memory for each in conversations for memory in each.memories]),
        )


class _Bench:
    def __init__(self, home: Home, stack: ExitStack, model: str) -> None:
        self._home, self._stack, self._model = home, stack, model
        self._imports = 0

    def imported(self, corpus: Corpus) -> Path:
        """A new database, in which a memory's id is its position in the corpus."""
        self._imports += 1
        db = self._home.path / f"{self._imports}.db"
        records = ({"id": f"{at:016}", **memory} for at, memory in enumerate(corpus.memories))
        support.import_lines(self._home, support.write_lines(db.with_suffix(".jsonl"), records), db)
        return db

    def opened(self, db: Path, model: str = "") -> NestedMemory:
        with mock.patch.dict(os.environ, NESTED_MEMORY_SEMANTIC_MODEL=model):
            return self._stack.enter_context(NestedMemory(db))

    def scores(self, corpus: Corpus, limit: int) -> list[list[float]]:
        """For each method, its recall on each question."""
        texts = [memory["content"] for memory in corpus.memories]
        db = self.imported(corpus)
        methods = [support.PlainFts(texts).search, _stemmed(texts), _searcher(self.opened(db))]
        if self._model:
            fused = self.opened(db, self._model)
            with fused.context() as ctx:
                while semantic.embed_step(ctx):
                    pass
                if problem := semantic.diagnose(ctx):
                    raise SystemExit(problem)
            methods += [_vectors_only(fused), _searcher(fused)]
        return [[q.recall(method(q.text, limit)) for q in corpus.questions] for method in methods]


def _stemmed(texts: Sequence[str]) -> Method:
    """FTS5 with its Porter stemmer, asked without the function words."""
    fts = support.PlainFts(texts, tokenizer="porter")

    def search(query: str, limit: int) -> list[int]:
        words = [each for each in re.findall(r"\w+", query.lower()) if each not in FUNCTION_WORDS]
        return fts.search(" ".join(words) or query, limit)

    return search


def _searcher(memory: NestedMemory) -> Method:
    return lambda query, limit: [
        int(found["id"]) for found in memory.search(query, limit=limit)["results"]
    ]


def _vectors_only(memory: NestedMemory) -> Method:
    from nested_memory.search import embedding

    with memory.context() as ctx:
        model = embedding.load(ctx.settings.semantic_model)
        stored = list(index.scan_vectors(ctx.db, index.Filter()))
        positions = {each.seq: int(each.id) for each in memory_store.every_memory(ctx.db)}
    return lambda query, limit: [positions[seq] for _, seq in model.nearest(query, stored, limit)]


def _search_rows(
    bench: _Bench, conversations: list[Corpus], chinese: Corpus
) -> Iterator[list[object]]:
    def row(name: str, scores: list[list[float]]) -> list[object]:
        return [name, len(scores[0]), *map(mean, scores)]

    each = {corpus.name: bench.scores(corpus, 10) for corpus in conversations}
    yield row("LoCoMo, recall@10", [list(chain(*m)) for m in zip(*each.values(), strict=True)])
    yield from (row(f"… conversation {name}", scores) for name, scores in each.items())
    yield row("CMRC, recall@5", bench.scores(chinese, 5))
    for project, use in samples.SOFTWARE_PROJECTS.items():
        scores = bench.scores(samples.software(project, "questions"), RECALLED)
        yield row(f"Software, {use}, recall@{RECALLED}", scores)


def _recall_rows(bench: _Bench, small_talk: list[dict[str, object]]) -> Iterator[list[object]]:
    """Automatic recall, among a project's own notes and then with the conversations mixed in."""
    for project, use in samples.SOFTWARE_PROJECTS.items():
        own = samples.software(project, "prompts")
        for corpus in (own, own._replace(memories=own.memories + small_talk)):
            with bench.opened(bench.imported(corpus)).context() as ctx:
                told = [
                    (q, [int(m.id) for m in relevant(ctx, q.text)[:RECALLED]])
                    for q in corpus.questions
                ]
            right = [at in question.evidence for question, found in told for at in found]
            unrelated = [found for question, found in told if not question.evidence]
            yield [
                f"Software, {use}",
                len(corpus.memories),
                sum(right) / max(len(right), 1),
                mean(question.recall(found) for question, found in told if question.evidence),
                f"{unrelated.count([])} of {len(unrelated)}",
            ]


if __name__ == "__main__":
    main()
