"""Translate the entities and relations of @modelcontextprotocol/server-memory."""

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.model import Json
from nested_memory.transfer import records


def recognises(row: Json) -> bool:
    has_content = "content" in map(records.plain_key, row)
    return not has_content and _kind(records.filled(row)) in ("entity", "relation")


def translate(row: Json) -> list[Json]:
    """Return a fact for a relation, or for each observation of an entity."""
    values = records.filled(row)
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
    if value := validate.name(values.get(records.plain_key(key)), key):
        return value
    raise InvalidInput(f"{key} is missing or blank.")
