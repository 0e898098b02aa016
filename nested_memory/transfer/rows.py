"""Convert between memories and the rows of files, ours and those of other memory tools."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple, TextIO, get_args

from nested_memory import paths, validate
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.model import Actor, Distiller, Entity, Json, Memory, Origin, Scope, Status
from nested_memory.repository import projects
from nested_memory.store import connection, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import dates


class Entry(NamedTuple):
    """What a reader found at one place in a file."""

    place: str
    row: object
    """JSON as it stood, or the InvalidInput that says why there is none."""
    assumed: Mapping[str, Any] = {}
    """Fields that come from the file's name or age, and so do not tell one row from another."""
    base_name: str = ""
    """The last part of its project's folder, which is all that claude-mem keeps."""
    dashed_name: str = ""
    """Its project's folder as Claude Code writes it, with a dash for each slash."""
    notes: Sequence[str] = ()
    """What the reader had to fix."""
    file: str = ""
    """The path of the Markdown file that holds it, whose next version may correct it."""


NO_ROW = object()
"""The row of an entry that only brings notes."""


class Record(NamedTuple):
    given: Json
    """The fields of a Memory that the row states."""
    sources: tuple[str, ...]
    mentions: tuple[Entity, ...]
    firsthand: bool
    """Its sources only confirm it."""
    overrides: tuple[str, ...]
    """The global memories whose place it takes in its project."""
    ignored: list[str]
    """Keys that have a value and mean nothing to us."""


def read_row(row: object) -> Record:
    if isinstance(row, InvalidInput):
        raise row
    if not isinstance(row, dict):
        raise InvalidInput('this is no JSON object. A row looks like {"content": "…"}.')
    values = filled(row)
    for other, key in _OTHER_NAMES.items():
        if other in values and key not in values:
            values[key] = values.pop(other)
    given: Json = {
        field: _READERS[field](values.pop(key), field)
        for key, field in _FIELDS.items()
        if key in values
    }
    ignored = [key for key in row if plain_key(key) in values] if values else []
    if "content" not in given:
        instead = f" Is it under {ignored[0][:60]!r}?" if len(ignored) == 1 else ""
        raise InvalidInput(f"content is missing or blank. It takes the text to remember.{instead}")
    if "superseded_by" in given:
        given["status"] = "superseded"
    sources, mentions = given.pop("derived_from", ()), given.pop("entities", ())
    firsthand, replaced = given.pop("firsthand", False), given.pop("overrides", ())
    return Record(given, sources, mentions, firsthand, replaced, ignored)


def write_row(
    memory: Memory, sources: list[str], mentions: list[Entity], *, firsthand: bool = False
) -> Json:
    """Return the row from which `read_row` gives the same memory back."""
    if memory.digested_by == "elsewhere":  # Only sync can wait for another machine.
        memory = replace(memory, digested_at=None, digested_by=None)
    optional = {
        "source": memory.source,
        "conversation": memory.conversation,
        "branch": memory.branch,
        "files": list(memory.files),
        "commands": list(memory.commands),
        "made": list(memory.made),
        "uncommitted": memory.uncommitted,
        "todos": list(memory.todos),
        "reply_start": memory.reply_start,
        "guess": memory.guess,
        "superseded_by": memory.superseded_by,
        "derived_from": sources,
        "firsthand": firsthand,
        "entities": [entity._asdict() for entity in mentions],
        "cues": list(memory.cues),
        "quote": memory.quote,
        "quote_found": memory.quote_found,
        "times": memory.times,
        "until": memory.until,
        "before": list(memory.before),
        "unless_ran": list(memory.unless_ran),
        "pinned": memory.pinned,
        "pinned_by": memory.pinned and memory.pinned_by,
        "muted": memory.muted,
        "stale": memory.stale,
        "digested_at": memory.digested_at and dates.to_iso(memory.digested_at),
        "digested_by": memory.digested_by,
    }
    row = {
        "id": memory.id,
        "layer": memory.layer,
        "content": memory.content,
        "tags": list(memory.tags),
        "importance": memory.importance,
        # Spelt out, since a row without a project joins the one into which it is imported.
        "project": memory.project or projects.GLOBAL_NAME,
        "created_at": dates.to_iso(memory.created_at),
        "status": memory.status,
        "origin": memory.origin,
        **{field: value for field, value in optional.items() if value},
    }
    if memory.reconciled != (memory.layer != 2):
        row["reconciled"] = memory.reconciled
    return row


def all_rows(db: Database, scope: Scope = None, *, grouped: bool = False) -> Iterator[Json]:
    """Yield every memory, history included, from one snapshot."""
    with db.snapshot():
        for memory in memory_store.every_memory(db, scope, grouped=grouped):
            sources = lineage.source_ids(db, memory.id)
            firsthand = lineage.is_firsthand(db, memory.id)
            row = write_row(
                memory, sources, memory_store.entities_of(db, memory.seq), firsthand=firsthand
            )
            if replaced := lineage.overridden_by(db, memory.id):
                row["overrides"] = [each.id for each in replaced]
            yield row


def to_memory(values: Json, now: datetime, *, distill: bool) -> Memory:
    """Fill in what a row leaves unsaid, as `nmem add` would."""
    values = {"created_at": now, "origin": "file", "reconciled": values.get("layer") != 2, **values}
    if "digested_at" in values or "digested_by" in values:
        values = {"digested_at": now, "digested_by": "model", **values}
    if not distill:
        values["reconciled"] = True
        if values.get("digested_by") in (None, "offline"):  # A model would be offered both.
            values = {"digested_at": now, **values, "digested_by": "excluded"}
    return Memory(**values)


def as_agents(memory: Memory) -> Memory:
    """Return a row that an agent imports, which cannot claim the user's authority."""
    origin = "agent" if memory.origin in ("user", "conversation") else memory.origin
    return replace(memory, origin=origin, pinned_by="agent", quote_found=False, reply_start=0)


def filled(row: Json) -> Json:
    """Return the values that are not empty, under their plain keys."""
    values: Json = {}
    for key, value in row.items():
        if value in (None, [], {}) or (isinstance(value, str) and not value.strip()):
            continue
        if values.setdefault(plain_key(key), value) is not value:
            raise InvalidInput(f"{key[:60]!r} is given twice, in two spellings. Remove one.")
    return values


@lru_cache(maxsize=256)
def plain_key(key: str) -> str:
    """Return one spelling for `created_at`, `createdAt` and `Created At`."""
    return re.sub(r"[\s_-]", "", key.lower())


def _one_of(options: tuple[str, ...], value: object, field: str) -> str:
    chosen = validate.name(value, field).lower()
    if chosen not in options:
        raise validate.error(field, f"one of {', '.join(options)}", value)
    return chosen


def _importance(value: object, field: str) -> float:
    """Read an importance. Between 0 and 1, a comma can only be a decimal one."""
    return validate.importance(value.replace(",", ".") if isinstance(value, str) else value, field)


def _entities(value: object, field: str) -> tuple[Entity, ...]:
    """Read entities one by one: a memory gathers more over its life than one write may bring."""
    return tuple(validate.entities([each])[0] for each in validate.items(value, field))


_READERS: dict[str, Callable[[object, str], object]] = {
    "id": validate.name,
    "content": lambda value, _: validate.content(value),
    "layer": validate.layer,
    "tags": validate.tags,
    "cues": validate.names,
    "importance": _importance,
    "project": lambda value, field: projects.named(validate.text(value, field).strip()),
    "source": validate.name,
    "origin": partial(_one_of, get_args(Origin)),
    "conversation": validate.name,
    "branch": validate.name,
    "files": validate.names,
    "reply_start": partial(validate.integer, low=0, high=validate.MAX_CONTENT),
    "guess": validate.boolean,
    "created_at": dates.parse_datetime,
    "status": partial(_one_of, get_args(Status)),
    "superseded_by": validate.name,
    "derived_from": validate.names,
    "firsthand": validate.boolean,
    "overrides": validate.names,
    "entities": _entities,
    "quote": partial(validate.text, limit=validate.MAX_QUERY),
    "quote_found": validate.boolean,
    "commands": validate.names,
    "made": validate.names,
    "uncommitted": validate.boolean,
    "todos": validate.names,
    "times": partial(validate.integer, low=0, high=10**6),
    "until": validate.day,
    "before": validate.commands,
    "unless_ran": validate.commands,
    "pinned": validate.boolean,
    "pinned_by": partial(_one_of, get_args(Actor)),
    "muted": validate.boolean,
    "stale": validate.boolean,
    "reconciled": validate.boolean,
    "digested_at": dates.parse_datetime,
    "digested_by": partial(_one_of, get_args(Distiller)),
}
_FIELDS = {plain_key(field): field for field in _READERS}
_OTHER_NAMES = {
    "created": "createdat",
    "timestamp": "createdat",
    "date": "createdat",
    "sources": "derivedfrom",
}


# Turn a file into lines, within limits.


MAX_LINE = 2_000_000
"""Room for the longest memory with every character escaped."""

_UNDECODED = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    place: str
    text: str
    error: InvalidInput | None
    """Why it cannot be read."""


def open_lines(file: io.BufferedReader, encoding: str | None) -> TextIO:
    """Decode a file, in the encoding that the user named if there is one."""
    try:
        return paths.open_text(file, encoding)
    except (LookupError, ValueError):
        raise InvalidInput(
            f"--encoding takes a name such as cp1252 or gbk, not {encoding!r}."
        ) from None


def read_text_lines(text: TextIO) -> Iterator[Line]:
    number = 0
    while line := text.readline(MAX_LINE + 1):
        number += 1
        if len(line) <= MAX_LINE:
            yield Line(f"line {number}", line.removesuffix("\n"), encoding_error(line))
            continue
        too_long = InvalidInput(f"the line is over the limit of {MAX_LINE:,} characters.")
        yield Line(f"line {number}", line, too_long)
        while line and not line.endswith("\n"):
            line = text.readline(MAX_LINE)


def read_all(text: TextIO, limit: int) -> str:
    """Return the whole text, for a format that cannot be read a line at a time."""
    document = text.read(limit + 1)
    if len(document) > limit:
        raise NestedMemoryError(
            f"The file is over the limit of {limit:,} characters for its format. "
            "Split it, or convert it to JSON Lines, which may have any length."
        )
    return document


def encoding_error(piece: str) -> InvalidInput | None:
    """Return an error if the text holds bytes that did not decode."""
    if piece.isascii() or not _UNDECODED.search(piece):
        return None
    return InvalidInput(
        "the text is not UTF-8. Save the file as UTF-8, or name its encoding: --encoding cp1252."
    )


# Read claude-mem's database and its JSON export.


_SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")


def read_claude_mem(db: Database) -> Iterator[Entry]:
    for table, describe in (("observations", _observation), ("session_summaries", _summary)):
        for number, row in connection.rows_of(db, table):
            yield _entry(f"{table}, row {number}", row, describe(row))


def _is_claude_mem_export(document: object) -> bool:
    return isinstance(document, dict) and {"observations", "summaries"} <= document.keys()


def _read_claude_mem_export(document: Json) -> Iterator[Entry]:
    """Yield the same entries as `read_claude_mem`, so that importing both adds each once."""
    for key, describe in (("observations", _observation), ("summaries", _summary)):
        rows = document[key] or []
        for number, row in enumerate(rows if isinstance(rows, list) else [rows], 1):
            place = f"{key}, item {number}"
            if isinstance(row, dict):
                yield _entry(place, row, describe(row))
            else:
                yield Entry(place, InvalidInput("this is no JSON object."))


def _entry(place: str, row: Json, described: Json) -> Entry:
    created_at = row.get("created_at") or row.get("created_at_epoch")
    base_name = " ".join(str(row.get("project") or "")[: validate.MAX_NAME].split())
    shared = {"source": "claude-mem", "created_at": created_at}
    return Entry(place, shared | described, base_name=base_name)


def _observation(row: Json) -> Json:
    prose = [str(row.get(column) or "") for column in ("title", "subtitle", "narrative", "text")]
    facts = [f"- {fact}" for fact in _items(row.get("facts"))]
    return {
        "content": "\n".join(dict.fromkeys(filter(None, prose + facts))),
        "tags": [row.get("type"), *_items(row.get("concepts"))][: validate.MAX_TAGS],
    }


def _summary(row: Json) -> Json:
    said = [part for part in _SUMMARY_PARTS if row.get(part)]
    lines = [f"{part.replace('_', ' ').capitalize()}: {row[part]}" for part in said]
    return {"content": "\n".join(lines), "tags": ["session-summary"]}


def _items(cell: object) -> list[str]:
    return [str(each) for each in cell] if isinstance(cell, list) else connection.json_list(cell)


# Translate the entities and relations of @modelcontextprotocol/server-memory.


def _is_graph_row(row: Json) -> bool:
    has_content = "content" in map(plain_key, row)
    return not has_content and _kind(filled(row)) in ("entity", "relation")


def _translate_graph_row(row: Json) -> list[Json]:
    """Return a fact for a relation, or for each observation of an entity."""
    values = filled(row)
    return _from_entity(values) if _kind(values) == "entity" else [_from_relation(values)]


def _kind(values: Json) -> str:
    return str(values.get("type")).strip().lower()


def _from_entity(values: Json) -> list[Json]:
    name, kind = _required(values, "name"), validate.name(values.get("entitytype"), "entityType")
    given = values.get("observations", [])
    observations = [
        validate.text(each, "observations", validate.MAX_CONTENT)
        for each in (given if isinstance(given, list) else [given])
    ]
    said = [each for each in observations if each.strip()] or [kind or "an entity"]
    return [_fact(f"{name}: {each}", [{"name": name, "type": kind}]) for each in said]


def _from_relation(values: Json) -> Json:
    subject, verb, target = (_required(values, key) for key in ("from", "relationType", "to"))
    return _fact(f"{subject} {verb} {target}", [{"name": subject}, {"name": target}])


def _fact(content: str, entities: list[Json]) -> Json:
    return {"content": content, "layer": 2, "source": "mcp-server-memory", "entities": entities}


def _required(values: Json, key: str) -> str:
    if value := validate.name(values.get(plain_key(key)), key):
        return value
    raise InvalidInput(f"{key} is missing or blank.")


# Translate the rows of mcp-memory-service's export.


def _is_service_row(row: Json) -> bool:
    return "contenthash" in map(plain_key, row)


def _translate_service_row(row: Json) -> list[Json]:
    values = filled(row)
    return [
        {
            "content": values.get("content"),
            "tags": [*validate.items(values.get("tags"), "tags"), values.get("memorytype")],
            "created_at": values.get("createdat") or values.get("createdatiso"),
            "metadata": values.get("metadata"),  # So that the report says that it was left out.
        }
    ]


# Read JSON Lines, and JSON documents that hold a list of memories.


MAX_DOCUMENT, MAX_VALUES = 50_000_000, 5_000_000

_GAP = re.compile(r"[\s,\ufeff]*")
_TRAILING_COMMA = re.compile(r",(?=\s*+[\]}])")
_STRING_OR_TRAILING_COMMA = re.compile(rf'(?s)("(?:[^"\\]++|\\.)*+"?)|{_TRAILING_COMMA.pattern}')
_LIST_KEYS = ("memories", "results")
_OTHER_TOOLS = ((_is_service_row, _translate_service_row), (_is_graph_row, _translate_graph_row))


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> object:
    """Return the object as a dict, or an InvalidInput if a dict would lose one of its values."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                return InvalidInput(f"{key[:60]!r} is given twice. Remove one.")
    return members


# Not strict, because people type real tabs into strings.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_reject_repeated_keys)


def read_lines(file: TextIO) -> Iterator[Entry]:
    """Yield the rows of a JSON Lines file."""
    for line in read_text_lines(file):
        row = line.text.strip(" \t\xa0,\ufeff\x1a")  # Files joined with `cat` keep their BOMs.
        if row or line.error:
            yield from _entries(line.place, line.error or parse(row))


def read_document(file: TextIO) -> Iterator[Entry]:
    """Yield the rows of an array, of an object around one, or of several such values in a row."""
    document = read_all(file, MAX_DOCUMENT)
    if sum(map(document.count, "{[,")) > MAX_VALUES:
        raise NestedMemoryError(
            f"The file is over the limit of {MAX_VALUES:,} values. Convert it to JSON Lines."
        )
    undecodable = encoding_error(document)
    places = (f"item {number}" for number in count(1))
    try:
        for value in _values(document):
            if _is_claude_mem_export(value):
                entries = _read_claude_mem_export(value)
            else:
                entries = (each for row in _rows(value) for each in _entries(next(places), row))
            yield from map(_check_encoding, entries) if undecodable else entries
    except (ValueError, RecursionError) as error:
        place = f"line {error.lineno}" if isinstance(error, json.JSONDecodeError) else "the file"
        yield Entry(place, InvalidInput(f"{_explain(error)} Fix it and import the file again."))


def parse(row: str) -> object:
    """Return the JSON value, or the InvalidInput that says why there is none."""
    try:
        return _DECODER.decode(_without_trailing_commas(row))
    except (ValueError, RecursionError) as error:
        return InvalidInput(_explain(error))


def _values(document: str) -> Iterator[Any]:
    """Yield each top-level value. `jq` prints several."""
    document = _without_trailing_commas(document)
    end = 0
    while (gap := _GAP.match(document, end)) and gap.end() < len(document):
        value, end = _DECODER.raw_decode(document, gap.end())
        yield value


def _without_trailing_commas(text: str) -> str:
    if not _TRAILING_COMMA.search(text):
        return text
    return _STRING_OR_TRAILING_COMMA.sub(lambda found: found[1] or " ", text)


def _rows(value: object) -> list[object]:
    if isinstance(value, dict):
        wrapped = [each for key, each in value.items() if plain_key(key) in _LIST_KEYS]
        if lists := [each for each in wrapped if isinstance(each, list)]:
            return [row for each in lists for row in each]
    return value if isinstance(value, list) else [value]


def _entries(place: str, row: object) -> list[Entry]:
    """Return the entries of a row, which is translated if another tool wrote it."""
    try:
        for recognises, translate in _OTHER_TOOLS:
            if isinstance(row, dict) and recognises(row):
                return [Entry(place, each) for each in translate(row)]
    except InvalidInput as error:
        row = error
    return [Entry(place, row)]


def _check_encoding(entry: Entry) -> Entry:
    error = encoding_error(json.dumps(entry.row, ensure_ascii=False, default=str))
    return entry._replace(row=error or entry.row)


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')})."
    if isinstance(error, RecursionError):
        return "nested too deeply to be a memory."
    return "a number is too long."
