"""Examine every part, and say how to fix what is wrong."""

import sqlite3
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from nested_memory import install, providers, tasks, workers
from nested_memory.api import recovery
from nested_memory.config import Settings, load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.errors import DatabaseDamaged, NestedMemoryError, last_hook_error
from nested_memory.hosts.files import Check
from nested_memory.memories import forgetting, lifecycle, writing
from nested_memory.model import Memory, short_id
from nested_memory.providers import provider_name
from nested_memory.repository import git
from nested_memory.repository.git import GitError
from nested_memory.search import indexing, semantic
from nested_memory.store import connection, copies, files, hookstate, jobs, review, sync
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.display import counted
from nested_memory.text.secrets import redact
from nested_memory.transfer import backups
from nested_memory.workers import service

_FAILURE_KEYS = ("job.failed", "job.rejected")


def examine() -> list[Check]:
    try:
        settings = load_settings()
    except NestedMemoryError as error:
        return [Check("settings", "fail", str(error), "Nothing else runs until this is fixed.")]
    try:
        with opened(settings) as ctx:
            found = [check for examiner in _EXAMINERS if (check := examiner(ctx))]
            found += _warnings(ctx, said={check.detail for check in found})
    except NestedMemoryError as error:
        remedy = _recovering(settings) if isinstance(error, DatabaseDamaged) else ""
        found = [Check("database", "fail", str(error), remedy)]
    return [*found, _hooks(), *install.checks(settings)]


def repair() -> str:
    """Salvage a damaged file and say what came of it, or else rebuild a sound one's index."""
    settings = load_settings()
    if not recovery.is_damaged(settings):
        with suppress(DatabaseDamaged):  # The integrity check does not look into the index.
            _rebuild()
            return ""
    return recovery.repair(settings)


def remove_secrets() -> str:
    """Cut the secrets out of stored memories, and say what came of it."""
    with opened(load_settings()) as ctx:
        return _remove_secrets(ctx)


def _rebuild() -> None:
    """Rebuild what can be derived from the memories, and clear out deleted text."""
    with opened(load_settings()) as ctx:
        indexing.rebuild(ctx.db)
        if not connection.scrub(ctx.db):
            raise NestedMemoryError(
                "The file could not be rewritten: it is being read, or its disk is full. Try later."
            )
        forgetting.finish(ctx.db)


def _database(ctx: Context) -> Check:
    path = ctx.db.path
    if not copies.is_sound(ctx.db):
        raise DatabaseDamaged(f"{path} fails its integrity check.")
    if not ctx.db.is_read_only:
        backups.review(ctx.db)
    if warning := files.unsafe_place(path):
        return Check("database", "warn", warning)
    if ctx.db.is_read_only:
        return Check("database", "warn", f"{path} is read-only here.", "Let its folder be written.")
    if sys.platform != "win32" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        return Check("database", "warn", f"Other users can open {path}.", f"chmod 600 {path}")
    memories = counted(sum(memory_store.count_current(ctx.db, None).values()), "memory", "memories")
    return Check("database", "ok", f"{path}: {memories}, {path.stat().st_size / 1e6:.1f} MB")


def _sqlite(ctx: Context) -> Check | None:
    """Name a version whose checkpoint can, rarely, damage a file that several processes write."""
    version = sqlite3.sqlite_version_info
    if version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45):
        return None
    detail = f"{sqlite3.sqlite_version} has a rare fault that damages files. 3.51.3 mends it."
    return Check("SQLite", "warn", detail, f"Weekly backups guard you. {connection.ANOTHER_PYTHON}")


def _hooks_file(ctx: Context) -> Check | None:
    path = hookstate.path_for(ctx.db.path)
    try:
        if path.exists() and not ctx.db.is_read_only:
            with (
                connection.explained(path),
                hookstate.opened(ctx.db.path) as state,
                state.transaction(),
            ):
                pass
    except NestedMemoryError as error:
        return Check("hooks' file", "fail", str(error), "Until then, nothing is captured.")
    return None


def _service(ctx: Context) -> Check | None:
    if not service.installed() or (found := service.status())["active"]:
        return None
    detail = f"It is installed, but {found['manager']} is not running it."
    return Check("service", "warn", detail, "Run `nmem service install` again.")


def _recovering(settings: Settings) -> str:
    return f"`nmem doctor --repair` salvages what it still holds. {recovery.advice(settings)}"


def _index(ctx: Context) -> Check | None:
    if ctx.db.is_read_only:  # SQLite's check of an index is a write.
        return None
    if problems := indexing.problems(ctx.db):
        return Check("index", "fail", " ".join(problems), "Run `nmem doctor --repair`.")
    return Check("index", "ok", "It matches the memories.")


def _semantic(ctx: Context) -> Check | None:
    if not ctx.settings.semantic_model:
        return None
    if problem := semantic.diagnose(ctx):
        return Check("semantic", "warn", problem, "Until then, search is lexical.")
    return Check("semantic", "ok", ctx.settings.semantic_model)


def _worker(ctx: Context) -> Check:
    worker = workers.state(ctx)
    if worker["alive"] and not worker["responsive"]:
        return Check("worker", "fail", f"Process {worker.get('pid')} does not respond.", "End it.")
    if worker["alive"]:
        return Check("worker", "ok", f"Running as process {worker.get('pid')}.")
    if ctx.settings.autostart:
        return Check("worker", "ok", "Not running. One starts when there is a job.")
    waiting = counted(len(jobs.unfinished(ctx.db)), "job")
    return Check(
        "worker",
        "warn",
        f"Not running, and autostart is off; {waiting} waiting.",
        "Run `nmem worker`, or `nmem service install`.",
    )


def _provider(ctx: Context) -> Check:
    settings, here = ctx.settings, provider_name(ctx.settings)
    name = workers.state(ctx).get("provider") or here
    if name != here and here != "offline":
        detail = f"The running worker uses {name}, but these settings mean {here}."
        return Check("provider", "warn", detail, "Restart it.")
    if name == "offline":
        return Check(
            "provider",
            "ok" if settings.provider == "offline" else "warn",
            "offline: facts are found by rule and habits are counted. The rest waits for a model.",
            providers.unsaved_key_notice(settings) or install.HOW_TO_GET_A_MODEL,
        )
    if name != here:  # The worker has a credential that this shell lacks.
        return Check("provider", "ok", f"{name}: {settings.fast_model}, {settings.strong_model}")
    return install.check_provider(settings, providers.spec(name))


def _capture(ctx: Context) -> Check | None:
    off = Check("capture", "ok", "Off in your settings, so nothing is learned from conversations.")
    return None if ctx.settings.capture else off


def _budget(ctx: Context) -> Check:
    spent, budget = jobs.tokens_spent(ctx.db, ctx.today()), ctx.settings.daily_tokens
    detail = f"{spent:,} of {budget:,} tokens spent today."
    # A call that would not fit is not made, so jobs may wait with some tokens left.
    if spent < budget and not any(job.wait_reason == "budget" for job in jobs.unfinished(ctx.db)):
        return Check("budget", "ok", detail)
    return Check("budget", "warn", detail, "Jobs wait until midnight, or raise daily_tokens.")


def _warnings(ctx: Context, said: set[str]) -> list[Check]:
    """Return the warnings. A job's failure is one until a later job of its kind succeeds."""
    standing = review.warnings_by_key(ctx.db, ctx.scope())
    failures = [standing.pop(key) for key in list(standing) if key.startswith(_FAILURE_KEYS)]
    return [
        Check("last failure", "fail" if failures else "ok", "\n".join(failures) or "None."),
        *(
            Check("warning", "warn", message)
            for message in standing.values()
            if message not in said
        ),
    ]


def _hooks() -> Check:
    if error := last_hook_error():
        return Check("hook error", "warn", error, "The conversation went on without memory.")
    return Check("hook error", "ok", "None.")


# The doctor's check that git can read the working folder's repository.


def _check_repository(ctx: Context) -> Check | None:
    """Return a warning if memories cannot be checked against the code, and else nothing."""
    try:
        if ctx.checkout and ctx.checkout.head:
            git.head_commit(ctx.checkout)
    except GitError as error:
        remedy = "Until then, commits are not read and memories are not checked against the code."
        return Check("git", "warn", str(error), remedy)
    if ctx.checkout and git.is_partial(ctx.checkout):
        detail = (
            "This is a partial clone. Code and history that it has not fetched are not checked."
        )
        return Check("git", "ok", detail)
    return None


# Find and remove the secrets that were stored before redaction knew their form.


_LISTED = 10


def _examine_secrets(ctx: Context) -> Check:
    """Report the memories that hold a secret, by id and never by text."""
    ids = [short_id(stored.id) for stored in _redactable(ctx.db)]
    if not ids:
        return Check("secrets", "ok", "None found in the memories.")
    listed = ", ".join(ids[:_LISTED]) + (", …" if len(ids) > _LISTED else "")
    return Check(
        "secrets",
        "warn",
        f"Likely secrets are stored in {counted(len(ids), 'memory', 'memories')}: {listed}.",
        "Run `nmem doctor --remove-secrets` to cut them out and keep the rest of the text.",
    )


def _remove_secrets(ctx: Context) -> str:
    """Redact the memories in place, rewrite the file, and return what to tell the user."""
    db = ctx.db
    ids = [stored.id for stored in _redactable(db)]  # The scan is too slow for the write lock.
    if not ids:
        return "No secrets were found."
    connection.overwrite_deletions(db)
    with db.transaction():
        for stored in filter(None, (memory_store.get(db, each) for each in ids)):
            _rewrite(db, stored, _cleaned(stored))
        forgetting.schedule_scrub(db)
    for backup in filter(copies.is_sound_backup, copies.editable(db.path)):
        copies.rewrite_texts(backup, lambda text: redact(text).text)
    if sync.remote(db):
        tasks.enqueue(ctx, "sync", project=None, args={"purge": True})
        workers.wake(ctx)
    pending = "" if forgetting.finish(db) else " The file itself will be rewritten once it is free."
    return (
        f"Removed secrets from {counted(len(ids), 'memory', 'memories')}.{pending} "
        "Your own exports and backups and your other machines may still hold them, and a model may "
        "have been shown them, so change them too."
    )


def _redactable(db: Database) -> list[Memory]:
    return [each for each in memory_store.every_memory(db) if _cleaned(each) != each]


def _cleaned(memory: Memory) -> Memory:
    cleaned = writing.clean(memory).memory
    if memory.reply_start and cleaned.content != memory.content:
        return replace(cleaned, reply_start=len(redact(memory.content[: memory.reply_start]).text))
    return cleaned


def _rewrite(db: Database, stored: Memory, cleaned: Memory) -> None:
    """Change the text under the same id. A new version would keep the secret as its history."""
    changed = {name: new for name, new in vars(cleaned).items() if new != getattr(stored, name)}
    lifecycle.assign(db, stored, **changed)


_EXAMINERS: tuple[Callable[[Context], Check | None], ...] = (
    _database,
    _sqlite,
    _hooks_file,
    _index,
    _examine_secrets,
    _semantic,
    _worker,
    _service,
    _check_repository,
    _capture,
    _provider,
    _budget,
)
