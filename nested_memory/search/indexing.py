"""Keep the search index in step with the memories."""

import re
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC
from functools import cache
from itertools import islice

from nested_memory.model import Memory
from nested_memory.store import connection, index
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.index import Document
from nested_memory.text import terms as text
from nested_memory.text.display import sentences

VERSION = "9"
"""Raise it when a memory would get other terms: each database then rebuilds its index."""

LABEL_MARK = "^"
"""Opens the term of a name that heads a memory, as in "Maria: …" or "Billing: …"."""

# The hook imports this module and indexes nothing, so no pattern is compiled until it is used.
_LABEL = r"([^\W\d][\w.-]*+(?: [A-Z][\w.-]*+)?): "
_ROLES = frozenset({"user", "assistant", "note"})  # These head notes on any subject.
# So that "python" finds "python3". A query keeps its digits, since "err41" is not "err42".
_NUMBERED = r"\b([A-Za-z]{3,}+)\d+\b"
_TIME_WORDS = (
    "ago recently today tomorrow tonight yesterday night week weekend month year daily nightly "
    "weekly monthly monday tuesday wednesday thursday friday saturday sunday since"
)
_YEAR_OR_CLOCK = r"\b20\d\d\b|\d:\d\d"
_PROPER_NAME = r' [a-z]++ ["A-Z]\w\w'
_NOTABLE_FROM = 0.7
_REBUILD_BATCH = 1_000


def add(db: Database, memories: Iterable[Memory]) -> None:
    """Index stored memories, inside the caller's transaction."""
    index.insert(db, [_document(db, memory) for memory in memories])


def remove(db: Database, memories: Iterable[Memory]) -> None:
    index.delete(db, [memory.seq for memory in memories])


def ensure_current(db: Database) -> None:
    """Build the index if it is missing, or if another version built it."""
    if index.version(db) != VERSION:
        with db.transaction():
            if index.version(db) != VERSION:  # Another process may have held the lock to do it.
                rebuild(db)


def rebuild(db: Database) -> None:
    with db.transaction():
        index.create(db)
        memories = memory_store.every_memory(db)
        while batch := list(islice(memories, _REBUILD_BATCH)):
            add(db, batch)
        connection.put_meta(db, "index_version", VERSION)


def problems(db: Database) -> list[str]:
    """Return what is wrong with the index. `rebuild` fixes all of it."""
    found = []
    if count := index.mismatches(db):
        found.append(f"The search index is out of step with {count:,} of the memories.")
    if not index.postings_are_sound(db):
        found.append("The search index is damaged.")
    return found


def _document(db: Database, memory: Memory) -> Document:
    whole = "\n".join([memory.content, *memory.tags, *memory.cues])
    terms = text.terms(whole)
    content_words = [term for term in terms if term[0] != text.FUNCTION_MARK]
    day = memory.created_at.astimezone(UTC).date()
    extra = [
        *sorted(set(terms).difference(content_words)),
        *text.spellings(whole),
        *text.other_forms(whole),
        *text.terms(" ".join(re.findall(_NUMBERED, whole))),
        *_traits(memory, terms),
        *_label(memory.content),
        *map(index.reference_term, text.references(" ".join([whole, *memory.made]))),
        *map(index.tag_term, memory.tags),
        index.layer_term(memory.layer),
        index.project_term(db, memory.project),
        index.day_term(day),
        index.month_term(day),
    ]
    thread = 0
    if memory.source and memory.layer == 1:
        thread = 1 + zlib.crc32(repr((memory.project, memory.source, day)).encode())
    asked = _asked(memory.content)
    return memory.seq, thread, len(content_words), _spaced(content_words + extra), _spaced(asked)


def _traits(memory: Memory, terms: list[str]) -> Iterator[str]:
    if memory.layer > 1 or memory.pinned or memory.importance >= _NOTABLE_FROM:
        yield index.NOTABLE
    yield index.NARRATIVE if memory.is_narrative else index.STATEMENT
    if not _time_terms().isdisjoint(terms) or re.search(_YEAR_OR_CLOCK, memory.content):
        yield index.TELLS_WHEN
    if re.search(_PROPER_NAME, memory.content):
        yield index.NAMES_SOMETHING
    if memory.content.endswith(("?", "？")):
        yield index.QUESTION


@cache
def _time_terms() -> frozenset[str]:
    return frozenset(text.terms(_TIME_WORDS))


def _label(content: str) -> list[str]:
    label = re.match(_LABEL, content)
    if not label or label[1].lower() in _ROLES:
        return []
    return [LABEL_MARK + term for term in text.terms(label[1]) if not text.is_function(term)]


def _asked(content: str) -> list[str]:
    if "?" not in content:
        return []
    asked: set[str] = set()
    stated: set[str] = set()
    for sentence in sentences(content):
        (asked if sentence.endswith("?") else stated).update(text.terms(sentence))
    return sorted(term for term in asked - stated if not text.is_function(term))


def _spaced(terms: list[str]) -> str:
    return f" {' '.join(terms)} " if terms else ""
