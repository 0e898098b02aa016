"""Name the remote, or stop using it."""

import os
import re
import shutil
from pathlib import Path

from nested_memory import paths, remotes
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.model import LAYER_NAMES
from nested_memory.store import copies, meta, projects, warnings
from nested_memory.store import sync as sync_store
from nested_memory.text.redaction import redact

UNREADABLE_FILES, UNPURGED = "sync.files", "sync.unpurged"
"""The keys of two warnings."""

_URL = r"[^/]{2,}:"
"""Git takes anything with a colon before its first slash for a URL, except a drive letter."""
_CREDENTIAL = r"https?://[^/]*:[^/]*@"


def folder(database: Path) -> Path:
    """Return the place of the remote's local copy."""
    return database.with_name(f"{database.name}-sync")


def resolve(ctx: Context, given: str | None) -> str:
    """Return the remote that the user means, in a form that works from any folder."""
    if given is None:
        if known := sync_store.remote(ctx.db):
            return known
        raise InvalidInput("There is no remote yet. Run `nmem sync REMOTE` with a git URL or path.")
    url = given.strip()
    if not url or url.startswith("-") or not url.isprintable():
        raise InvalidInput(f"{url!r} is neither a git URL nor a path.")
    if not re.match(_URL, url):
        url = str(paths.absolute(url))
        if sync_store.remote(ctx.db) not in (None, url) and not os.path.exists(url):
            raise InvalidInput(f"There is nothing at {url}, so the remote stays as it was.")
    elif re.match(_CREDENTIAL, url) or redact(url).kinds:
        raise InvalidInput(
            "That URL holds a password or token, which would be stored. Leave it out, and let "
            "git's credential helper or an SSH key supply it."
        )
    name = remotes.name(url)
    is_here = ctx.checkout is not None and url == str(ctx.checkout.root)
    if is_here or (name and (name == ctx.project or projects.exists(ctx.db, name))):
        raise InvalidInput(
            f"{url} is a project's own repository, where its readers would see all your memories. "
            "Make a private repository for sync."
        )
    return url


def is_new(ctx: Context, url: str) -> bool:
    """Return whether this machine has yet to reach that remote."""
    return sync_store.remote(ctx.db) != url or meta.get(ctx.db, sync_store.CURSOR) is None


def join(ctx: Context, url: str) -> None:
    """Remember the remote. From now on, triggers note each change."""
    with ctx.db.transaction():
        if sync_store.remote(ctx.db) != url:
            sync_store.set_remote(ctx.db, url)


def leave(ctx: Context) -> None:
    """Stop syncing, and delete the local copy. Every memory stays, here and in the remote."""
    with ctx.db.transaction():
        if former := sync_store.remote(ctx.db):
            copies.note_users_copy(ctx.db, f"the former sync remote {former}")
        sync_store.set_remote(ctx.db, None)
        for layer in LAYER_NAMES:
            sync_store.release_claims(ctx.db, layer, ctx.now())
        for key in (UNREADABLE_FILES, UNPURGED, "job.failed.sync"):
            warnings.clear(ctx.db, key)
    shutil.rmtree(folder(ctx.db.path), ignore_errors=True)
