"""Does any hostile input make one of our parsers slower than linear?

Each input is a short pattern repeated to two sizes. Growth is the ratio of the CPU times divided
by the ratio of the sizes: 1 is linear, and quadratic shows as 8.
"""

import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from benchmarks.support import print_table
from nested_memory import validate
from nested_memory.config import load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.errors import NestedMemoryError
from nested_memory.hosts import openclaw
from nested_memory.hosts.claude_code import transcripts as claude_code
from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.search import query as search_query
from nested_memory.search import ranking
from nested_memory.text import terms
from nested_memory.text.secrets import redact
from nested_memory.transfer import exporting, importing
from scripts.harness.home import scratch_home

SIZE = validate.MAX_CONTENT
FACTOR = 8
MOST_GROWTH = 2.5
_NOISE_SECONDS = 0.001
_RUNS = 3

PLAIN = ("a", "a ", " ", "\n", "1", "1.", "aB", "a_", "a-", "a/", "a.", "+", "?", "订", "e\u0301")
SECRETS = (
    *("password=", "password: ", "token is ", "secret=a.", "token='", "--password ", "Bearer "),
    *("://a:", "://a:b@", "sk-", "eyJaaaaaaaaa.", "<private>", "</private>"),
    *("key", "a_key=a.", "password=a(", "pass: |\n a", "secret\n value: ", "password for a "),
    *("Cookie: a=", "cookie=a=a;", "mysql ", "echo ", " a:a", "a:a@", " -u a:", "key=\\", "key=("),
    "-----BEGIN " + "PRIVATE KEY-----",
)
HOST_TEXT = (
    *("<system-reminder>", "a<system-reminder>", "</system-reminder>", "[Mon 2026-03-02 10:15"),
    *("⟦openclaw:ctx⟧", "⟦openclaw:ctx⟧\n```json\n", "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"),
)
QUERIES = ('"', "(", "last ", "3 days ", "March ", "2026-", "in 2026 ", "A b ", "C++")
JSON_TEXT = ("[", '{"a":', "{}\n", "{},", '{"content":"a"}\n', '{"memories":[]}', '"', "\\", ",")
MARKDOWN = (
    *("- a\n", "- ", "> ", "# a\n", "#", " #", "a\n", "a:\n\n- b\n", "```\n", "---\n", "a: b\n"),
    *("[", "](", "[a](", "_(", "<!-- memory ", "  a\n"),
)


class Parser(NamedTuple):
    name: str
    parse: Callable[[str], object]
    patterns: tuple[str, ...]


def main() -> None:
    with scratch_home(), opened(load_settings()) as ctx:
        writing.add(ctx, Memory(content="A note in March on C++ and 订单", created_at=ctx.now()))
        results = [(parser, *_worst(parser)) for parser in _parsers(ctx)]
    print_table(
        ("Parser", "Inputs", "Worst growth", "On"),
        (
            (parser.name, len(parser.patterns), f"{growth:.1f}", f"`{on!a}`")
            for parser, growth, on in results
        ),
    )
    if any(growth > MOST_GROWTH for _, growth, _ in results):
        sys.exit(f"Growth above {MOST_GROWTH} is not linear.")


def _parsers(ctx: Context) -> Iterator[Parser]:
    def query(words: str) -> object:
        return ranking.search(ctx, search_query.Query(words, None))

    def import_(opening: str, body: str) -> object:
        hostile = ctx.db.path.with_name("hostile")
        hostile.write_text(opening + body, encoding="utf-8")
        with suppress(NestedMemoryError):
            return importing.import_file(ctx, hostile, dry_run=True)

    def openclaw_history(words: str) -> object:
        return list(openclaw.read("s", [{"role": "user", "content": words}]))

    yield Parser("query", query, PLAIN + QUERIES)
    yield Parser("words of a memory", terms.terms, PLAIN)
    yield Parser("redaction", redact, PLAIN + SECRETS)
    yield Parser("transcript: lines", _transcript, (*JSON_TEXT, _prompt("a")))
    yield Parser(
        "transcript: a prompt", lambda words: _transcript(_prompt(words)), PLAIN + HOST_TEXT
    )
    yield Parser("OpenClaw history", openclaw_history, PLAIN + HOST_TEXT)
    yield Parser("import: JSON Lines", partial(import_, "{}\n"), JSON_TEXT)
    yield Parser("import: JSON array", partial(import_, "[{},"), JSON_TEXT)
    yield Parser("import: Markdown", partial(import_, "# "), PLAIN + MARKDOWN)
    yield Parser("import: front matter", partial(_in_front_matter, import_), PLAIN + MARKDOWN)
    yield Parser("import: Markdown export", partial(import_, f"{exporting.TITLE}\n"), MARKDOWN)


def _in_front_matter(import_: Callable[[str, str], object], body: str) -> object:
    return import_("---\nname: ", f"{body}.\n---\nfact")


def _prompt(words: str) -> str:
    return json.dumps({"type": "user", "message": {"content": words}}) + "\n"


def _transcript(lines: str) -> object:
    return list(claude_code.read(io.BytesIO(lines.encode())))


def _worst(parser: Parser) -> tuple[float, str]:
    return max((_growth(parser, pattern), pattern) for pattern in parser.patterns)


def _growth(parser: Parser, pattern: str) -> float:
    small, large = (
        min(_seconds(parser, pattern * (size // len(pattern) - run)) for run in range(_RUNS))
        for size in (SIZE // FACTOR, SIZE)  # Each run is shorter, to defeat caches.
    )
    return large / max(small, _NOISE_SECONDS) / FACTOR


def _seconds(parser: Parser, hostile: str) -> float:
    start = time.process_time()
    parser.parse(hostile)
    return time.process_time() - start


if __name__ == "__main__":
    main()
