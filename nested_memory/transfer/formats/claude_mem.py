"""Read claude-mem's database and its JSON export."""

from collections.abc import Iterator

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.model import Json
from nested_memory.store import foreign
from nested_memory.store.connection import Database
from nested_memory.transfer.records import Entry

_SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")


def read_database(db: Database) -> Iterator[Entry]:
    for table, describe in (("observations", _observation), ("session_summaries", _summary)):
        for number, row in foreign.rows_of(db, table):
            yield _entry(f"{table}, row {number}", row, describe(row))


def is_export(document: object) -> bool:
    return isinstance(document, dict) and {"observations", "summaries"} <= document.keys()


def read_export(document: Json) -> Iterator[Entry]:
    """Yield the same entries as `read_database`, so that importing both adds each once."""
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
    return [str(each) for each in cell] if isinstance(cell, list) else foreign.json_list(cell)
