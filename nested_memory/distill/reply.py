"""The model's reply: the schema that is sent with a request, and the parser of what comes back.

The schema is strict and the parser is lenient. Not every server enforces a schema, and a bad tag
is no reason to pay for a memory twice, so a value that cannot be read counts as left out.

Importing pydantic is slow. Import this module only where a model is asked.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.model import Json

MAX_LABELS = 12
"""How many tags, cues or entities of one memory are read."""

T = TypeVar("T")


def _list(value: object) -> list[object]:
    with suppress(InvalidInput):
        return validate.items(value, "list")
    return []


def _valid(read: Callable[[object], T], values: object) -> list[T]:
    """Return the values that `read` accepts."""
    accepted = []
    for value in _list(values)[:MAX_LABELS]:
        with suppress(InvalidInput):
            accepted.append(read(value))
    return accepted


def _object(value: object) -> object:
    return value if isinstance(value, dict) else {}


def _objects(values: object) -> list[object]:
    return [each for each in _list(values) if isinstance(each, dict)]


def _id(value: object) -> str:
    return str(value.get("id") if isinstance(value, dict) else value).strip().lower()


def _ids(values: object) -> list[str]:
    return list(dict.fromkeys(map(_id, _list(values))))


def _text(value: object) -> str:
    with suppress(InvalidInput):
        if isinstance(value, str):
            return validate.text(value, "text", validate.MAX_CONTENT).strip()
    return ""


def _tags(values: object) -> list[str]:
    return list(dict.fromkeys(sum(_valid(validate.tags, values), ())))


def _cues(values: object) -> list[str]:
    return list(dict.fromkeys(sum(_valid(lambda one: validate.names(one, "cues"), values), ())))


def _importance(value: object) -> float | None:
    return next(iter(_valid(validate.importance, value)), None)


def _entities(values: object) -> list[dict[str, str]]:
    entities = sum(_valid(lambda one: validate.entities([one]), values), ())
    return [each._asdict() for each in entities]


def _scope(value: object) -> str:
    return "global" if str(value).strip().lower() == "global" else "project"


def _kind(value: object) -> str:
    return kind if (kind := str(value).strip().lower()) in ("rule", "fact") else ""


def _day(value: object) -> str:
    return next(iter(_valid(lambda one: validate.day(one, "until"), [value])), "")


def _commands(values: object) -> list[str]:
    given = [values] if isinstance(values, str) else _list(values)
    return list(dict.fromkeys(sum(_valid(lambda one: validate.commands(one, "before"), given), ())))


Ids = Annotated[tuple[str, ...], BeforeValidator(_ids)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Mention(_Part):
    name: str
    type: str


class Proposal(_Part):
    """A memory as the model wrote it."""

    text: Annotated[str, BeforeValidator(_text)] = ""
    sources: Ids = ()
    replaces: Ids = ()
    tags: Annotated[tuple[str, ...], BeforeValidator(_tags)] = ()
    cues: Annotated[tuple[str, ...], BeforeValidator(_cues)] = ()
    importance: Annotated[
        float | None, BeforeValidator(_importance), WithJsonSchema({"type": "number"})
    ] = None
    entities: Annotated[tuple[Mention, ...], BeforeValidator(_entities)] = ()
    scope: Annotated[Literal["project", "global"], BeforeValidator(_scope)] = "project"
    kind: Annotated[
        str, BeforeValidator(_kind), WithJsonSchema({"type": "string", "enum": ["rule", "fact"]})
    ] = ""
    quote: Annotated[str, BeforeValidator(_text)] = ""
    until: Annotated[str, BeforeValidator(_day)] = ""
    before: Annotated[tuple[str, ...], BeforeValidator(_commands)] = ()
    unless_ran: Annotated[tuple[str, ...], BeforeValidator(_commands)] = ()


class Confirmation(_Part):
    """A known memory, with the inputs that say the same again."""

    id: Annotated[str, BeforeValidator(_id)] = ""
    sources: Ids = ()


class Journal(_Part):
    goal: Annotated[str, BeforeValidator(_text)] = ""
    outcome: Annotated[str, BeforeValidator(_text)] = ""
    next: Annotated[str, BeforeValidator(_text)] = ""


class Answer(_Part):
    """A whole reply."""

    memories: Annotated[tuple[Proposal, ...], BeforeValidator(_objects)] = ()
    confirmed: Annotated[tuple[Confirmation, ...], BeforeValidator(_objects)] = ()
    skipped: Ids = ()
    orders: Ids = ()
    retired: Ids = ()
    journal: Annotated[Journal, BeforeValidator(_object)] = Journal()


def parse(data: Json | None) -> Answer | None:
    """Return the answer in a JSON object, or None if the object has none of an answer's fields."""
    answer = Answer.model_validate(data or {})
    return answer if answer.model_fields_set else None  # A small model may hand the request back.


@cache
def schema() -> Json:
    """Return the JSON Schema of an answer, in the subset that every structured-output API takes:
    no references, no defaults, every field required and no others allowed."""
    generated = Answer.model_json_schema()

    def strict(node: dict[str, Any]) -> Json:
        if "$ref" in node:
            return strict(generated["$defs"][node["$ref"].rpartition("/")[2]])
        kept: Json = {key: node[key] for key in ("type", "enum") if key in node}
        if "items" in node:
            kept["items"] = strict(node["items"])
        if fields := node.get("properties"):
            kept["properties"] = {name: strict(each) for name, each in fields.items()}
            kept |= {"required": list(fields), "additionalProperties": False}
        return kept

    return strict(generated)
