"""Translate the rows of mcp-memory-service's export."""

from nested_memory import validate
from nested_memory.model import Json
from nested_memory.transfer import records


def recognises(row: Json) -> bool:
    return "contenthash" in map(records.plain_key, row)


def translate(row: Json) -> list[Json]:
    values = records.filled(row)
    return [
        {
            "content": values.get("content"),
            "tags": [*validate.items(values.get("tags"), "tags"), values.get("memorytype")],
            "created_at": values.get("createdat") or values.get("createdatiso"),
            "metadata": values.get("metadata"),  # So that the report says that it was left out.
        }
    ]
