"""Translate the rows of other memory tools into ours."""

from collections.abc import Iterable, Iterator

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.model import Json
from nested_memory.store import foreign
from nested_memory.store.connection import Database
from nested_memory.transfer import records
from nested_memory.transfer.records import Entry

_SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")


def translated(entries: Iterable[Entry]) -> Iterator[Entry]:
    """JSON rows, each of which may be ours, the MCP memory server's or mcp-memory-service's."""
    for entry in entries:
        try:
            rows = _translate(entry.row) if isinstance(entry.row, dict) else [entry.row]
        except InvalidInput as error:
            rows = [error]
        for row in rows:
            yield entry if row is entry.row else entry._replace(row=row)


def claude_mem(db: Database) -> Iterator[Entry]:
    for table, describe in (("observations", _observation), ("session_summaries", _summary)):
        for number, row in foreign.rows_of(db, table):
            shared = {
                "source": "claude-mem",
                "created_at": row.get("created_at") or row.get("created_at_epoch"),
            }
            base_name = " ".join(str(row.get("project") or "")[: validate.MAX_NAME].split())
            yield Entry(f"{table}, row {number}", shared | describe(row), base_name=base_name)


def _translate(row: Json) -> list[object]:
    keys = set(map(records.plain_key, row))
    if "contenthash" in keys:
        return [_from_memory_service(records.filled(row))]
    if "content" in keys:
        return [row]
    values = records.filled(row)
    kind = str(values.get("type")).strip().lower()
    if kind == "entity":
        return _from_entity(values)
    return [_from_relation(values)] if kind == "relation" else [row]


def _from_memory_service(values: Json) -> Json:
    return {
        "content": values.get("content"),
        "tags": [*validate.items(values.get("tags"), "tags"), values.get("memorytype")],
        "created_at": values.get("createdat") or values.get("createdatiso"),
        "metadata": values.get("metadata"),  # So that the report says that it was left out.
    }


def _from_entity(values: Json) -> list[object]:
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
    if value := validate.name(values.get(records.plain_key(key)), key):
        return value
    raise InvalidInput(f"{key} is missing or blank.")


def _observation(row: Json) -> Json:
    prose = [str(row.get(column) or "") for column in ("title", "subtitle", "narrative", "text")]
    facts = [f"- {fact}" for fact in foreign.json_list(row.get("facts"))]
    return {
        "content": "\n".join(dict.fromkeys(filter(None, prose + facts))),
        "tags": [row.get("type"), *foreign.json_list(row.get("concepts"))][: validate.MAX_TAGS],
    }


def _summary(row: Json) -> Json:
    said = [part for part in _SUMMARY_PARTS if row.get(part)]
    lines = [f"{part.replace('_', ' ').capitalize()}: {row[part]}" for part in said]
    return {"content": "\n".join(lines), "tags": ["session-summary"]}
