"""Read each field as its sender meant it, or say what the field takes.

Models send numbers as strings and lists as JSON text, and so do people's files. Every front end
and the importer pass their values through here.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from typing import TypeVar

from nested_memory import paths
from nested_memory.errors import InvalidInput
from nested_memory.model import LAYER_NAMES, Entity

T = TypeVar("T")

MAX_CONTENT = 100_000
MAX_QUERY = 10_000
MAX_TAGS = 50
MAX_ENTITIES = 50
MAX_LIMIT = 200
_MAX_COMMANDS = 20
MAX_NAME = 500

_LAYERS = {
    spelling: number
    for number, name in LAYER_NAMES.items()
    for spelling in (str(number), f"{number}.0", f"l{number}", name)
}
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


def error(field: str, takes: str, value: object) -> InvalidInput:
    shown = repr(value)
    return InvalidInput(f"{field} takes {takes}, not {shown[:60]}{'…' * (len(shown) > 60)}.")


def optional(read: Callable[[object, str], T], value: object, field: str) -> T | None:
    """Read a field unless it is null or an empty string, which is how models leave one out."""
    return None if value is None or value == "" else read(value, field)


def text(value: object, field: str, limit: int = MAX_NAME) -> str:
    """Read text that UTF-8 can hold: a lone surrogate becomes U+FFFD."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise error(field, "text", value)
    result = str(value)
    if len(result) > limit:
        raise InvalidInput(f"{field} has {len(result):,} characters; the limit is {limit:,}.")
    return paths.well_formed(result)


def name(value: object, field: str) -> str:
    """Read a short text on one line, such as a source or a project. None is empty."""
    return "" if value is None else " ".join(text(value, field).replace("\0", " ").split())


def content(value: object) -> str:
    result = text(value, "content", MAX_CONTENT)
    if not result.strip("\0").strip():
        raise InvalidInput("content is blank. It takes the text to remember.")
    return result


def layer(value: object, field: str = "layer") -> int:
    try:
        return _LAYERS[str(value).strip().lower()]
    except KeyError:
        takes = f"1 to 4, L1 to L4, or one of {', '.join(LAYER_NAMES.values())}"
        raise error(field, takes, value) from None


def number(value: object, field: str, low: float, high: float) -> float:
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not low <= result <= high:
        raise error(field, f"a number from {low:,} to {high:,}", value)
    return result


def integer(value: object, field: str, low: int, high: int) -> int:
    result = number(value, field, low, high)
    if not result.is_integer():
        raise error(field, f"a whole number from {low:,} to {high:,}", value)
    return int(result)


def importance(value: object, field: str = "importance") -> float:
    return number(value, field, 0, 1)


def limit(value: object) -> int:
    return integer(value, "limit", 1, MAX_LIMIT)


def boolean(value: object, field: str) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise error(field, "true or false", value) from None


def items(value: object, field: str) -> list[object]:
    """Read a list, given as one, as JSON text or as text with commas."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = str(value).strip().strip("[]").replace("'", "").replace('"', "")
    if isinstance(value, str):
        return [part for part in re.split("[,，、]", value) if part.strip()]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict | int | float):
        return [value]
    if value is None:
        return []
    raise error(field, "a list, or text with commas", value)


def names(value: object, field: str) -> tuple[str, ...]:
    """Read a list of short texts, without blanks and repeats."""
    return tuple(dict.fromkeys(filter(None, (name(each, field) for each in items(value, field)))))


def tags(value: object, field: str = "tags") -> tuple[str, ...]:
    spellings = (unicodedata.normalize("NFKC", tag).lower() for tag in names(value, field))
    result = tuple(dict.fromkeys(spellings))
    if len(result) > MAX_TAGS:
        raise InvalidInput(f"{field} has {len(result)} items; the limit is {MAX_TAGS}.")
    return result


def without_hashes(tag: str) -> list[str]:
    """Return the tags in one that was typed as they are shown, such as `#api #infra`."""
    parts = re.split(r"(?:^|\s)#(?=\S)", tag)
    return parts[1:] if tag.startswith("#") and parts[1:] else [tag]


def entities(value: object) -> tuple[Entity, ...]:
    """Read entities, each given as a name or as an object with `name` and `type`."""
    given = items(value, "entities")
    if len(given) > MAX_ENTITIES:
        raise InvalidInput(f"entities has {len(given)} items; the limit is {MAX_ENTITIES}.")
    return tuple(_entity(each) for each in given)


def commands(value: object, field: str) -> tuple[str, ...]:
    """Read a command, or a list of them. A comma is part of a command."""
    given = value if isinstance(value, list | tuple) else [value]
    if len(given) > _MAX_COMMANDS:
        raise error(field, f"at most {_MAX_COMMANDS} commands", value)
    return tuple(dict.fromkeys(filter(None, (name(each, field) for each in given))))


def day(value: object, field: str) -> str:
    """Read the day of an ISO date or time, as it is written. A blank or `never` is no day."""
    spelling = str(value).strip()
    if spelling.lower() in ("", "never"):
        return ""
    try:
        return datetime.fromisoformat(spelling).date().isoformat()
    except ValueError:
        raise error(field, "a day such as 2026-03-02, or `never`", value) from None


def parse_datetime(value: object, field: str) -> datetime:
    """Parse an ISO 8601 date or time. One that names no zone is UTC."""
    spelling = str(value).strip()
    try:
        if len(spelling) <= len("YYYY-MM-DD"):
            return datetime.combine(date.fromisoformat(spelling), time.min, UTC)
        result = datetime.fromisoformat(spelling.upper())
        return result.astimezone(UTC) if result.tzinfo else result.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise error(field, "a date such as 2026-03-02 or 2026-03-02T10:15:00Z", value) from None


def _entity(value: object) -> Entity:
    parts = value if isinstance(value, dict) else {"name": value}
    entity_name = name(parts.get("name"), "entities")
    if not entity_name:
        raise error("entities", "names, or objects with a name and a type", value)
    kind = name(parts.get("type"), "entities").lower()
    return Entity(entity_name, kind) if kind else Entity(entity_name)
