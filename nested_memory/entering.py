"""Put a context in the project of a folder."""

import os
from dataclasses import replace

from nested_memory import project
from nested_memory.context import Context
from nested_memory.identity import doubts, following


def enter_project(
    ctx: Context, host_folder: str | os.PathLike[str] | None = None, *, read_only: bool = False
) -> Context:
    """Return `ctx` in the project that the settings name, or else in that of the folder.

    Unless `read_only`, it records the folder, and moves the memories of a renamed repository.
    """
    db, found, chosen = ctx.db, project.detect(host_folder), ctx.settings.project
    identity = (following.identify if read_only or chosen else following.settle)(db, found)
    name, *related = identity.names(db)
    inner = found
    while inner.checkout and (outer := project.superproject(inner.checkout)):
        related += following.identify(db, outer).names(db)
        inner = outer
    return replace(
        ctx,
        project=name,
        checkout=found.checkout,
        related=tuple(each for each in dict.fromkeys(related) if each != name),
        notices=() if chosen or identity.merged else doubts.notices(db, identity.place),
    ).within(chosen)
