"""Examine every part, and say how to fix what is wrong."""

import stat
import sys
from collections.abc import Callable
from contextlib import suppress

from nested_memory import install, workers
from nested_memory.config import Settings, load_settings
from nested_memory.connect import recovery
from nested_memory.connect.opening import opened
from nested_memory.context import Context
from nested_memory.errors import DatabaseDamaged, NestedMemoryError
from nested_memory.install import provider, repository, stored_secrets
from nested_memory.install.check import Check
from nested_memory.memories import forgetting
from nested_memory.providers import provider_name, registry
from nested_memory.search import indexing, semantic
from nested_memory.store import copies, counts, hook_errors, jobs, scrubbing, usage, warnings
from nested_memory.text.display import counted
from nested_memory.transfer import backups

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
        return stored_secrets.remove(ctx)


def _rebuild() -> None:
    """Rebuild what can be derived from the memories, and clear out deleted text."""
    with opened(load_settings()) as ctx:
        indexing.rebuild(ctx.db)
        if not scrubbing.scrub(ctx.db):
            raise NestedMemoryError(
                "The file could not be rewritten: it is being read, or its disk is full. Try later."
            )
        forgetting.finish(ctx.db)


def _database(ctx: Context) -> Check:
    path = ctx.db.path
    if not copies.is_sound(ctx.db):
        raise DatabaseDamaged(f"{path} fails its integrity check.")
    backups.review(ctx.db)
    if sys.platform != "win32" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        return Check("database", "warn", f"Other users can open {path}.", f"chmod 600 {path}")
    memories = counted(sum(counts.current(ctx.db, None).values()), "memory", "memories")
    return Check("database", "ok", f"{path}: {memories}, {path.stat().st_size / 1e6:.1f} MB")


def _recovering(settings: Settings) -> str:
    return f"`nmem doctor --repair` salvages what it still holds. {recovery.advice(settings)}"


def _index(ctx: Context) -> Check:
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
            "offline: L1 is distilled by rule, while L3 and L4 wait for a model.",
            registry.unsaved_key_notice(settings) or provider.HOW_TO_GET_A_MODEL,
        )
    if name != here:  # The worker has a credential that this shell lacks.
        return Check("provider", "ok", f"{name}: {settings.fast_model}, {settings.strong_model}")
    return provider.check(settings, registry.spec(name))


def _budget(ctx: Context) -> Check:
    spent, budget = usage.spent(ctx.db, ctx.today()), ctx.settings.daily_tokens
    detail = f"{spent:,} of {budget:,} tokens spent today."
    # A call that would not fit is not made, so jobs may wait with some tokens left.
    if spent < budget and not any(job.wait_reason == "budget" for job in jobs.unfinished(ctx.db)):
        return Check("budget", "ok", detail)
    return Check("budget", "warn", detail, "Jobs wait until midnight, or raise daily_tokens.")


def _warnings(ctx: Context, said: set[str]) -> list[Check]:
    """Return the warnings. A job's failure is one until a later job of its kind succeeds."""
    standing = warnings.by_key(ctx.db, ctx.scope())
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
    if error := hook_errors.last_error():
        return Check("hook error", "warn", error, "The conversation went on without memory.")
    return Check("hook error", "ok", "None.")


_EXAMINERS: tuple[Callable[[Context], Check | None], ...] = (
    _database,
    _index,
    stored_secrets.examine,
    _semantic,
    _worker,
    repository.check,
    _provider,
    _budget,
)
