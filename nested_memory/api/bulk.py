"""The operations on many memories at once."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Literal, TypedDict, Unpack, get_args, overload

from nested_memory import actors, paths, validate
from nested_memory.api import replies, syncing
from nested_memory.api.base import Client, Layer, Names
from nested_memory.api.types import ForgetPreview, ForgetReply, MoveReply
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import forgetting, moving
from nested_memory.model import GLOBAL, Memory, Origin, short_id
from nested_memory.project import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.store import selection
from nested_memory.store.selection import Selection

SAMPLE_SIZE = 10


class _Filters(TypedDict, total=False):
    source: str | None
    origin: str | None
    tags: Names | None
    project: str | None
    before: str | date | None


class BulkOperations(Client):
    @overload
    def forget_many(
        self, ids: Names = (), *, dry_run: Literal[True], **filters: Unpack[_Filters]
    ) -> ForgetPreview: ...
    @overload
    def forget_many(
        self, ids: Names = (), *, dry_run: Literal[False] = False, **filters: Unpack[_Filters]
    ) -> ForgetReply: ...
    def forget_many(
        self,
        ids: Names = (),
        *,
        source: str | None = None,
        origin: str | None = None,
        tags: Names | None = None,
        project: str | None = None,
        before: str | date | None = None,
        dry_run: bool = False,
    ) -> ForgetReply | ForgetPreview:
        """Forget the memories that have one of these ids, if any are given, and pass every filter.

        Without `ids` or `project`, filters cover what a search would. A dry run deletes nothing,
        and returns the `count`, a `sample`, and the ids that were `selected`.
        """
        with self.context() as ctx:
            filters = _read_filters(
                ctx, source=source, origin=origin, tags=tags, project=project, before=before
            )
            targets, elsewhere = self._find_all(ctx, ids, "ids"), []
            if filters:
                filters = replace(filters, ids=[each.id for each in targets])
                if not targets and project is None:
                    filters = replace(filters, scope=ctx.scope())
                    elsewhere = _matches_elsewhere(ctx, filters)
                targets = selection.matching(ctx.db, filters)
            elif not targets:
                raise InvalidInput(
                    "Nothing to forget. Give an id, or a source, origin, tags, project or date."
                )
            reply: ForgetReply | ForgetPreview
            if validate.boolean(dry_run, "dry_run"):
                reply = _preview(ctx, targets)
            else:
                if rules := [each for each in targets if each.current and each.has_authority]:
                    actors.require_user(ctx.actor, f"forget their rule {short_id(rules[0].id)}")
                forgotten = forgetting.forget(ctx, *(each.id for each in targets))
                syncing.start_after_forget(ctx)
                reply = replies.forgotten(ctx, forgotten)
        if elsewhere:
            reply["other_projects"] = elsewhere
        return reply

    def move(
        self, ids: Names, *, project: str | None = None, layer: Layer | None = None
    ) -> MoveReply:
        """Move memories to another project, to `global` or to another layer, with their lineage."""
        to_layer = validate.optional(validate.layer, layer, "layer")
        if project is None and to_layer is None:
            raise InvalidInput("Nowhere to move to. Give a project, global or a layer.")
        with self.context() as ctx:
            to_project = _read_destination(ctx, project)
            found = self._find_all(ctx, ids, "ids")
            moved = moving.move(ctx, found, project=to_project, layer=to_layer)
            syncing.start_if_due(ctx)
            return {"moved": replies.as_they_stand(ctx, moved)}


def _read_filters(
    ctx: Context, *, source: object, origin: object, tags: object, project: object, before: object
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
    named = validate.name(source, "source")
    return Selection(
        scope=(ctx.resolve(name),) if name and name.lower() != EVERY_PROJECT else None,
        source=named,
        path=paths.as_text(paths.absolute(named)) if os.path.dirname(named) else None,
        origin=validate.optional(_origin, origin, "origin"),
        tags=validate.tags(tags),
        before=validate.optional(validate.parse_datetime, before, "before"),
    )


def _read_destination(ctx: Context, project: object) -> str | None:
    """Return the project to move memories to, or None to leave them in theirs."""
    if project is None:
        return None
    name = validate.name(project, "project")
    if not name or name.lower() == EVERY_PROJECT:
        raise validate.error("project", f"a project's name or {GLOBAL_NAME}", project)
    return ctx.resolve(name)


def _preview(ctx: Context, targets: Sequence[Memory]) -> ForgetPreview:
    """Describe what forgetting these memories would delete."""
    plan = forgetting.plan(ctx, targets)
    doomed = plan.deleted
    # The last memory of each stretch, so that the sample shows every part of the selection.
    size = min(SAMPLE_SIZE, len(doomed))
    sample = [doomed[(n + 1) * len(doomed) // size - 1] for n in range(size)]
    return {
        "dry_run": True,
        "count": len(doomed),
        "selected": [each.id for each in targets],
        "derived": [each.id for each in doomed[len(targets) :]],
        "trimmed": [each.id for each in plan.trimmed],
        "remainders": [rest.content for rest in plan.cuts.values() if rest][:SAMPLE_SIZE],
        "damaged_copies": list(map(str, plan.damaged_copies(ctx.db.path))),
        "pinned": sum(each.pinned and each.current for each in doomed),
        "projects": dict(Counter(each.project or GLOBAL_NAME for each in doomed)),
        "sample": replies.as_they_stand(ctx, sample),
    }


def _matches_elsewhere(ctx: Context, filters: Selection) -> list[str]:
    """Name the projects outside the selection's scope in which its other filters match."""
    everywhere = selection.matching(ctx.db, replace(filters, scope=None))
    others = {each.project for each in everywhere} - {*(filters.scope or ()), GLOBAL}
    return sorted(others) if filters.scope else []


def _origin(value: object, field: str) -> Origin:
    origins: tuple[Origin, ...] = get_args(Origin)
    for origin in origins:
        if origin == str(value).strip().lower():
            return origin
    raise validate.error(field, f"one of {', '.join(origins)}", value)
