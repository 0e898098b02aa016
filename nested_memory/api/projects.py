"""The operations on whole projects."""

from collections import Counter

from nested_memory import actors, project, validate
from nested_memory.api.base import Client
from nested_memory.api.types import ProjectJson, ProjectsReply, RenameProjectReply
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.identity import doubts
from nested_memory.model import GLOBAL
from nested_memory.store import counts, places
from nested_memory.store import projects as project_store


class ProjectOperations(Client):
    def projects(self) -> ProjectsReply:
        """Return each project with its size, aliases and folders, and any doubt about this one."""
        with self.context() as ctx, ctx.db.snapshot():
            sizes, known = _sizes(ctx), places.every(ctx.db)
            listed: list[ProjectJson] = [
                {
                    "name": name or project.GLOBAL_NAME,
                    "memories": sizes[name],
                    "aliases": project_store.aliases(ctx.db, name),
                    "folders": sorted({each.folder for each in known if each.project == name}),
                }
                for name in sorted({*sizes, *filter(None, [ctx.project])})
            ]
            return {"project": ctx.project or None, "projects": listed, "warnings": [*ctx.notices]}

    def rename_project(self, old: str, new: str) -> RenameProjectReply:
        """Give a project a name that no other has. Its old name keeps working."""
        with self.context() as ctx, ctx.db.transaction():
            source, target = _existing(ctx, old), project.named(validate.name(new, "new"))
            if target == GLOBAL:
                raise InvalidInput(f"A project cannot be called {new!r}. Choose another name.")
            owner = project_store.alias(ctx.db, target)
            if target != source and (
                project_store.exists(ctx.db, target) or (owner and owner.project != source)
            ):
                raise InvalidInput(f"{target} is taken. `nmem projects merge` joins two projects.")
            return _move(ctx, source, target)

    def merge_projects(
        self, source: str, into: str, *, dry_run: bool = False
    ) -> RenameProjectReply:
        """Move all of a project's memories into another. A backup is made first."""
        with self.context() as ctx, ctx.db.transaction():
            return _move(ctx, _existing(ctx, source), _existing(ctx, into), dry_run=dry_run)

    def separate_project(self) -> str:
        """Declare the working folder a project of its own, and return that project's name."""
        with self.context() as ctx:
            return doubts.separate(ctx.db, project.detect())


def _sizes(ctx: Context) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for count in counts.by_project(ctx.db, None):
        sizes[count.project] += count.current
    return sizes


def _existing(ctx: Context, given: str) -> str:
    name = ctx.resolve(validate.name(given, "project"))
    if name == GLOBAL:
        raise InvalidInput("Name one project. `nmem move` moves memories to and from global.")
    in_use = name == ctx.project or any(
        name in (each.project, each.doubt) for each in places.every(ctx.db)
    )
    if not (in_use or project_store.exists(ctx.db, name)):
        raise NotFound(f"There is no project {given!r}. `nmem projects` lists them.")
    return name


def _move(ctx: Context, source: str, target: str, *, dry_run: bool = False) -> RenameProjectReply:
    if source == target:
        raise InvalidInput(f"Both names already mean {target}.")
    if project_store.exists(ctx.db, target):
        actors.require_user(ctx.actor, "merge projects")
    moved = _sizes(ctx)[source]
    if not dry_run:
        project_store.rename(ctx.db, source, target, chosen=True)
    return {"project": target, "former": source, "moved": moved}
