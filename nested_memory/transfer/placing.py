"""Find our name for the project that another tool knows by its folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from nested_memory import project
from nested_memory.context import Context
from nested_memory.identity import following
from nested_memory.store import projects
from nested_memory.transfer.records import Entry
from nested_memory.transfer.report import Report


class Placer:
    """Decides the project of each row of one import."""

    def __init__(self, ctx: Context, report: Report) -> None:
        self._ctx = ctx
        self._report = report
        self._by_base_name = _by_base_name(ctx)
        self._by_dashed_name = cache(partial(_by_dashed_name, ctx))
        self.former_names = cache(partial(_former_names, ctx))

    def project_of(self, entry: Entry, stated: str | None) -> tuple[str, str]:
        """Return the name by which a later import will know the row again, and our name."""
        if entry.base_name:
            return entry.base_name, self._for_base_name(entry.base_name)
        if stated is not None:
            return stated, stated
        if entry.dashed_name:
            return entry.dashed_name, self._for_dashed_name(entry.dashed_name)
        return self._ctx.project, self._ctx.project

    def _for_base_name(self, name: str) -> str:
        name = name.partition("/")[0] or name  # claude-mem names a worktree "shop/fix-tax".
        if name.lower() not in self._by_base_name:
            self._report.note(
                f"{name!r} fits none or several of your projects, so it is one of its own. "
                "If it is a repository, import again from inside it to move its memories."
            )
        return self._by_base_name.get(name.lower(), project.named(name))

    def _for_dashed_name(self, name: str) -> str:
        if self._ctx.settings.project:  # The user has named one.
            return self._ctx.project
        found = self._by_dashed_name(name)
        if found is None:
            here = self._ctx.project or project.GLOBAL_NAME
            self._report.note(f"No folder on this machine fits {name}: its memories go to {here}.")
        return self._ctx.project if found is None else found


def dashed_name(file: Path) -> str:
    """Return the name of the folder in ~/.claude/projects that holds this file, if one does."""
    for folder in file.parents:
        if folder.parent.name == "projects" and re.match("-|[A-Za-z]--", folder.name):
            return folder.name
    return ""


def _former_names(ctx: Context, name: str) -> tuple[str, ...]:
    """Return the names by which an earlier import may have known the project."""
    here = project.detect()  # Version 1.0 kept no alias when a repository gained its remote.
    folder = [here.folder] if here.remotes and name == ctx.project else []
    return (*projects.aliases(ctx.db, name), *folder)


def _by_base_name(ctx: Context) -> dict[str, str]:
    """Map each folder name that only one of our projects has, in lower case, to that project."""
    matches: dict[str, set[str]] = {}
    for name in {ctx.project, *projects.names(ctx.db)}:
        base = re.split(r"[/\\]", name)[-1]
        # A bare name may be left from an earlier import, made before the project was known.
        if name and (base != name or name == ctx.project):
            matches.setdefault(base.lower(), set()).add(name)
    return {base: names.pop() for base, names in matches.items() if len(names) == 1}


def _by_dashed_name(ctx: Context, dashed: str) -> str | None:
    """Return the project of the folder that Claude Code names so, if exactly one exists."""
    root = Path("/" if dashed.startswith("-") else f"{dashed[0]}:/")
    found = list(_folders_named(dashed.removeprefix(_dashed(str(root))), root))
    if len(found) != 1:
        return None
    return following.identify(ctx.db, project.detect(found[0])).names(ctx.db)[0]


def _folders_named(rest: str, parent: Path) -> Iterator[Path]:
    """Search the disk for the folder, since a dash may have been a slash, a dot or a dash."""
    with suppress(OSError):
        for child in parent.iterdir():
            name = _dashed(child.name)
            if rest == name and child.is_dir():
                yield child
            elif rest.startswith(name + "-"):
                yield from _folders_named(rest[len(name) + 1 :], child)


def _dashed(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", name)
