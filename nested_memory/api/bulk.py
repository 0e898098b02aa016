"""Read the arguments of the operations on many memories, and build a dry run's reply."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from nested_memory import validate
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import forgetting
from nested_memory.model import GLOBAL, Json, Memory, Origin
from nested_memory.project import EVERY_PROJECT, GLOBAL_NAME, named
from nested_memory.store import selection
from nested_memory.store.selection import Selection

SAMPLE_SIZE = 10


def read_filters(
    *, source: object, origin: object, tags: object, project: object, before: object
) -> Selection | None:
    """Return the selection that the filters make, or None if none is given.

    A blank filter is an error, since an unset shell variable must not widen a deletion.
    """
    given = {"source": source, "origin": origin, "tags": tags, "project": project, "before": before}
    if all(value is None for value in given.values()):
        return None
    for field, value in given.items():
        if value is not None and not (
            validate.tags(value) if field == "tags" else f"{value}".strip()
        ):
            raise InvalidInput(f"{field} is blank. Give it a value, or leave it out.")
    name = validate.name(project, "project")
    return Selection(
        scope=(named(name),) if name and name.lower() != EVERY_PROJECT else None,
        source=validate.name(source, "source"),
        origin=validate.optional(_origin, origin, "origin"),
        tags=validate.tags(tags),
        before=validate.optional(validate.parse_datetime, before, "before"),
    )


def read_destination(project: object) -> str | None:
    """Return the project to move memories to, or None to leave them in theirs."""
    if project is None:
        return None
    name = validate.name(project, "project")
    if not name or name.lower() == EVERY_PROJECT:
        raise validate.error("project", f"a project's name or {GLOBAL_NAME}", project)
    return named(name)


def preview(ctx: Context, targets: Sequence[Memory]) -> Json:
    """Describe what forgetting these memories would delete."""
    doomed = forgetting.reach(ctx.db, targets)
    # The last memory of each stretch, so that the sample shows every part of the selection.
    size = min(SAMPLE_SIZE, len(doomed))
    sample = [doomed[(n + 1) * len(doomed) // size - 1] for n in range(size)]
    return {
        "dry_run": True,
        "count": len(doomed),
        "selected": [each.id for each in targets],
        "derived": [each.id for each in doomed[len(targets) :]],
        "pinned": sum(each.pinned and each.current for each in doomed),
        "projects": dict(Counter(each.project or GLOBAL_NAME for each in doomed)),
        "sample": [each.to_json() for each in sample],
    }


def matches_elsewhere(ctx: Context, filters: Selection) -> Json:
    """Name the projects outside the selection's scope in which its other filters match."""
    everywhere = selection.matching(ctx.db, replace(filters, scope=None))
    others = {each.project for each in everywhere} - {*(filters.scope or ()), GLOBAL}
    return {"other_projects": sorted(others)} if others and filters.scope else {}


def _origin(value: object, field: str) -> Origin:
    origins: tuple[Origin, ...] = get_args(Origin)
    for origin in origins:
        if origin == str(value).strip().lower():
            return origin
    raise validate.error(field, f"one of {', '.join(origins)}", value)
