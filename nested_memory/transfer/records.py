"""Convert between a memory and a row of a file, whose keys may have any spelling."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple, get_args

from nested_memory import project, validate
from nested_memory.actors import Actor
from nested_memory.errors import InvalidInput
from nested_memory.model import Distiller, Entity, Json, Memory, Origin, Scope, Status
from nested_memory.store import entities, lineage, overrides, transfers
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


def read(row: object) -> Record:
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


def write(
    memory: Memory, sources: list[str], mentions: list[Entity], *, firsthand: bool = False
) -> Json:
    """Return the row from which `read` gives the same memory back."""
    if memory.digested_by == "elsewhere":  # Only sync can wait for another machine.
        memory = replace(memory, digested_at=None, digested_by=None)
    optional = {
        "source": memory.source,
        "conversation": memory.conversation,
        "branch": memory.branch,
        "files": list(memory.files),
        "reply_start": memory.reply_start,
        "guess": memory.guess,
        "superseded_by": memory.superseded_by,
        "derived_from": sources,
        "firsthand": firsthand,
        "entities": [entity._asdict() for entity in mentions],
        "cues": list(memory.cues),
        "quote": memory.quote,
        "quote_found": memory.quote_found,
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
        "project": memory.project or project.GLOBAL_NAME,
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
        for memory in transfers.everything(db, scope, grouped=grouped):
            sources = lineage.source_ids(db, memory.id)
            firsthand = lineage.is_firsthand(db, memory.id)
            row = write(memory, sources, entities.of(db, memory.seq), firsthand=firsthand)
            if replaced := overrides.overridden_by(db, memory.id):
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
    "project": lambda value, field: project.named(validate.text(value, field).strip()),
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
