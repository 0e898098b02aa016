"""Take over the database of the original nested-memory.

It checked nothing that it stored, so values are fixed and reported, not refused.
"""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.memories import writing
from nested_memory.model import TOP_LAYER, Entity, Json, Memory, new_id, short_id
from nested_memory.search import indexing
from nested_memory.store import connection, copies, review, schema
from nested_memory.store.connection import Database
from nested_memory.text import dates
from nested_memory.transfer import backups, rows
from nested_memory.transfer.rows import Entry

_CHANGES_IN_WARNING = 5


@dataclass
class _Converted:
    memory: Memory
    changes: list[str]
    sources: list[str] = field(default_factory=list)
    mentions: list[Entity] = field(default_factory=list)


def run(db: Database, now: datetime) -> None:
    """Back up, then migrate in one transaction. Of several processes, the first does it."""
    with db.transaction():
        if not schema.is_original(db):
            return
        backup = copies.before_change(db, "original")
        drafts, changes = rewrite(db, now)
        if changes:
            review.warn(db, backups.MIGRATION_WARNING, _warning(changes, backup))
        with suppress(OSError):  # The file may belong to another user.
            for end in ("", "-wal", "-shm"):
                Path(f"{db.path}{end}").chmod(0o600)
    if any(draft.redacted for draft in drafts):
        connection.scrub(db)
    done = f"Migrated {len(drafts):,} memories from the original nested-memory. Backup: {backup}"
    logging.getLogger(__name__).warning("\n  ".join([done, *changes]))


def rewrite(db: Database, now: datetime) -> tuple[list[writing.Draft], list[str]]:
    """Replace the original's tables with ours. Return what was stored, and what changed."""
    converted = _convert(db, now)
    schema.drop_original(db)
    schema.migrate(db, 0)
    indexing.rebuild(db)
    drafts = list(_drafts(converted))
    writing.store(db, drafts)
    return drafts, [
        f"{short_id(each.memory.id)}: {change}" for each in converted for change in each.changes
    ]


def entries(db: Database, now: datetime) -> Iterator[Entry]:
    """Yield the same memories as rows to import. The original knew no projects."""
    for each in _convert(db, now):
        row = rows.write_row(each.memory, each.sources, each.mentions) | {"project": None}
        yield Entry(f"memory {short_id(each.memory.id)}", row, notes=each.changes)


def _convert(db: Database, now: datetime) -> list[_Converted]:
    by_id: dict[str, _Converted] = {}
    for _, row in connection.rows_of(db, "memories"):
        each = _memory(row, now)
        by_id[each.memory.id] = each
    for _, logged in connection.rows_of(db, "compression_log"):
        if result := by_id.get(logged.get("result_id", "")):
            result.memory = replace(result.memory, reconciled=True)
            result.sources += filter(by_id.__contains__, connection.json_list(logged["source_ids"]))
    converted = list(by_id.values())
    _attach_entities(db, [each for each in converted if each.memory.content.strip()], now)
    return converted


def _memory(row: Json, now: datetime) -> _Converted:
    changes: list[str] = []
    layer = round(_clamped(row["layer"], "layer", 1, TOP_LAYER, 1, changes))
    created_at = _datetime(row["created_at"])
    if created_at is None:
        created_at = now
        changes.append("its date was unreadable, and is now today")
    tags = [_short(tag, changes) for tag in connection.json_list(row["tags"])]
    if len(tags) > validate.MAX_TAGS:
        changes.append(f"{len(tags)} tags were cut to {validate.MAX_TAGS}")
    memory = Memory(
        id=str(row["id"] or new_id()),
        content=str(row["content"] or ""),
        layer=layer,
        tags=validate.tags(tags[: validate.MAX_TAGS]),
        importance=_clamped(row["importance"], "importance", 0, 1, 0.5, changes),
        source=_short(row.get("source"), changes),
        created_at=created_at,
        reconciled=layer != 2,
        digested_at=created_at if row["compressed"] else None,
        digested_by="model" if row["compressed"] else None,
    )
    return _Converted(memory, changes)


def _clamped(
    value: object, name: str, low: float, high: float, default: float, changes: list[str]
) -> float:
    if value is None:
        return default
    try:
        number = validate.number(value, name, -math.inf, math.inf)
    except InvalidInput:
        changes.append(f"{name} was no number, and is now {default:g}")
        return default
    result = min(max(number, low), high)
    if result != number:
        changes.append(f"{name} {number:g} was clamped to {result:g}")
    return result


def _short(value: object, changes: list[str]) -> str:
    label = str(value or "")
    if len(label) > validate.MAX_NAME:
        changes.append(f"a label was cut to {validate.MAX_NAME} characters")
    return validate.name(label[: validate.MAX_NAME], "label")


def _datetime(value: object) -> datetime | None:
    try:
        return dates.parse_datetime(value, "date")
    except InvalidInput:
        return None


def _attach_entities(db: Database, converted: list[_Converted], now: datetime) -> None:
    """Link each entity by its name, or else by its date: the original linked it to nothing."""
    texts = [each.memory.content.casefold() for each in converted]
    for _, row in connection.rows_of(db, "entities"):
        name = _short(row.get("name"), [])
        if not (name and converted):
            continue
        key = name.casefold()
        whole_word = re.compile(rf"(?<![a-z0-9]){re.escape(key)}(?![a-z0-9])")
        naming = [
            each
            for each, text in zip(converted, texts, strict=True)
            if key in text and whole_word.search(text)
        ]
        seen = _datetime(row.get("first_seen")) or now
        for each in naming or [min(converted, key=lambda c: abs(c.memory.created_at - seen))]:
            each.mentions += validate.entities(
                [{"name": name, "type": _short(row.get("entity_type"), [])}]
            )


def _drafts(converted: list[_Converted]) -> Iterator[writing.Draft]:
    for each in converted:
        try:
            draft = writing.clean(each.memory, sources=each.sources, mentions=each.mentions)
        except InvalidInput:
            each.changes.append("it was blank or wholly private, and is only in the backup")
            continue
        if draft.redacted:
            each.changes.append(f"redacted: {', '.join(draft.redacted)}")
        yield draft


def _warning(changes: list[str], backup: Path) -> str:
    more = len(changes) - _CHANGES_IN_WARNING
    listed = "; ".join(changes[:_CHANGES_IN_WARNING] + [f"and {more:,} more"] * (more > 0))
    return f"The migration from the original changed values ({listed}). {backup} has the old ones."
