"""Keep one person's machines in step through a git remote. docs/sharing.md has the format."""

import os
import re
import shutil
from collections import Counter
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from nested_memory import paths
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.model import GLOBAL, LAYER_NAMES, Memory
from nested_memory.repository import projects
from nested_memory.repository.projects import GLOBAL_NAME, named
from nested_memory.store import connection, copies, lineage, review, sync
from nested_memory.store import memories as memory_store
from nested_memory.store import projects as project_store
from nested_memory.store.connection import to_db_time
from nested_memory.text.secrets import redact

# Name the remote, or stop using it.


UNREADABLE_FILES, UNPURGED = "sync.files", "sync.unpurged"
"""The keys of two warnings."""

_URL = r"[^/]{2,}:"
"""Git takes anything with a colon before its first slash for a URL, except a drive letter."""
_CREDENTIAL = r"https?://[^/]*:[^/]*@"


def copy_folder(database: Path) -> Path:
    """Return the place of the remote's local copy."""
    return database.with_name(f"{database.name}-sync")


def resolve_remote(ctx: Context, given: str | None) -> str:
    """Return the remote that the user means, in a form that works from any folder."""
    if given is None:
        if known := sync.remote(ctx.db):
            return known
        raise InvalidInput("There is no remote yet. Run `nmem sync REMOTE` with a git URL or path.")
    url = given.strip()
    if not url or url.startswith("-") or not url.isprintable():
        raise InvalidInput(f"{url!r} is neither a git URL nor a path.")
    if not re.match(_URL, url):
        url = str(paths.absolute(url))
        if sync.remote(ctx.db) not in (None, url) and not os.path.exists(url):
            raise InvalidInput(f"There is nothing at {url}, so the remote stays as it was.")
    elif re.match(_CREDENTIAL, url) or redact(url).kinds:
        raise InvalidInput(
            "That URL holds a password or token, which would be stored. Leave it out, and let "
            "git's credential helper or an SSH key supply it."
        )
    name = projects.remote_name(url)
    is_here = ctx.checkout is not None and url == str(ctx.checkout.root)
    if is_here or (name and (name == ctx.project or project_store.exists(ctx.db, name))):
        raise InvalidInput(
            f"{url} is a project's own repository, where its readers would see all your memories. "
            "Make a private repository for sync."
        )
    return url


def is_new(ctx: Context, url: str) -> bool:
    """Return whether this machine has yet to reach that remote."""
    return sync.remote(ctx.db) != url or connection.get_meta(ctx.db, sync.CURSOR) is None


def join(ctx: Context, url: str) -> None:
    """Remember the remote. From now on, triggers note each change."""
    with ctx.db.transaction():
        if sync.remote(ctx.db) != url:
            sync.set_remote(ctx.db, url)


def leave(ctx: Context) -> None:
    """Stop syncing, and delete the local copy. Every memory stays, here and in the remote."""
    with ctx.db.transaction():
        if former := sync.remote(ctx.db):
            copies.note_users_copy(ctx.db, f"the former sync remote {former}")
        sync.set_remote(ctx.db, None)
        for layer in LAYER_NAMES:
            sync.release_claims(ctx.db, layer, ctx.now())
        for key in (UNREADABLE_FILES, UNPURGED, "job.failed.sync"):
            review.clear_warning(ctx.db, key)
    shutil.rmtree(copy_folder(ctx.db.path), ignore_errors=True)


# Decide which memories leave this machine, and when a sync is due.


Reason = Literal["excluded", "exchange", "rebuilt"]
"""Why a memory stays at home."""

_STARTED = "sync.started"
_FINISHED = "sync.finished"


class Filter:
    """Tells the memories that travel from those that stay at home."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._excluded: dict[str, bool] = {}

    def stays_home(self, memory: Memory) -> Reason | None:
        """Return why the memory must not leave this machine, or None if it travels."""
        if self._ctx.settings.sync_exclude and self._is_of_excluded_project(memory):
            return "excluded"
        in_git = memory.from_team or memory.instruction_file
        if memory.origin in ("commit", "commands") or in_git or memory.is_observation:
            return "rebuilt"
        captured = memory.is_exchange or memory.guess  # A guess is a prompt, word for word.
        return "exchange" if captured and not self._ctx.settings.sync_exchanges else None

    def _is_of_excluded_project(self, memory: Memory) -> bool:
        """Return whether it is in one, or is global and was distilled from nothing else."""
        db = self._ctx.db
        if memory.project not in self._excluded:
            self._excluded[memory.project] = self._is_excluded(memory.project)
        if self._excluded[memory.project]:
            return True
        if memory.project != GLOBAL or lineage.is_firsthand(db, memory.id):
            return False
        excluded = [
            each
            for each in lineage.sources(db, memory.id)
            if each.layer < memory.layer and self._is_of_excluded_project(each)
        ]
        return 0 < len(excluded) == len(lineage.source_ids(db, memory.id))

    def _is_excluded(self, project: str) -> bool:
        """Match any run of parts of the project's name, or of a name that it had before."""
        names = [project or GLOBAL_NAME, *project_store.aliases(self._ctx.db, project)]
        entries = (os.path.expanduser(named(e) or e) for e in self._ctx.settings.sync_exclude)
        return any(
            fnmatchcase(_slashed(name), f"*{_slashed(entry)}*")
            for entry in entries
            for name in names
        )


def _slashed(name: str) -> str:
    return "/" + name.replace("\\", "/").strip("/").lower() + "/"


def census(ctx: Context) -> tuple[Counter[str], Counter[Reason]]:
    """Count the memories that travel by project, and those that stay by reason."""
    leaving: Counter[str] = Counter()
    staying: Counter[Reason] = Counter()
    stays_home = Filter(ctx).stays_home
    for memory in memory_store.every_memory(ctx.db):
        if reason := stays_home(memory):
            staying[reason] += 1
        else:
            leaving[memory.project or GLOBAL_NAME] += 1
    return leaving, staying


def is_due(ctx: Context) -> bool:
    """Return whether the interval has passed, or something changed since a sync that worked."""
    if not (ctx.settings.sync_minutes and sync.remote(ctx.db)):
        return False
    started = connection.get_meta(ctx.db, _STARTED)
    interval = timedelta(minutes=ctx.settings.sync_minutes)
    if not started or abs(ctx.now() - datetime.fromisoformat(started)) >= interval:
        return True
    return started == connection.get_meta(ctx.db, _FINISHED) and sync.has_outgoing(ctx.db)


def note_start(ctx: Context) -> None:
    connection.put_meta(ctx.db, _STARTED, to_db_time(ctx.now()))
    connection.drop_meta(ctx.db, _FINISHED)


def note_success(ctx: Context) -> None:
    connection.put_meta(ctx.db, _FINISHED, connection.get_meta(ctx.db, _STARTED) or "")
