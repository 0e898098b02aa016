"""Setup, uninstall and doctor's checks, across the database, the provider, hosts and worker."""

import os
from dataclasses import replace
from functools import partial
from typing import Protocol

from nested_memory import paths, workers
from nested_memory.config import Settings
from nested_memory.connect.opening import open_context
from nested_memory.errors import NestedMemoryError
from nested_memory.install import (
    claude_code,
    codex,
    desktop,
    files,
    gemini,
    launcher,
    openclaw,
    profiles,
    provider,
)
from nested_memory.install.check import Check
from nested_memory.install.plan import Plan, Step
from nested_memory.workers import service


class Host(Protocol):
    NAME: str

    def is_present(self) -> bool: ...
    def wire(self, plan: Plan, settings: Settings) -> None: ...
    def unwire(self, plan: Plan, settings: Settings) -> None: ...
    def checks(self, settings: Settings) -> list[Check]: ...
    def registered(self, settings: Settings) -> launcher.Launcher | None: ...


_HOSTS: tuple[Host, ...] = (claude_code, desktop, codex, gemini, openclaw)


def plan_setup(
    settings: Settings, *, provider_chosen: bool = False, allow_tools: bool = True
) -> Plan:
    """Plan the setup. Every file is checked here, so a bad one stops it before any change."""
    settings = _with_registered_db(settings)
    plan = Plan(allow_tools=allow_tools)
    _wire_database(plan, settings)
    provider.wire(plan, settings, chosen=provider_chosen)
    present = [host for host in _HOSTS if host.is_present()]
    if not present:
        plan.notes.append("Claude Code is not installed yet. It will find this setup once it is.")
    for host in present or [claude_code]:
        host.wire(plan, settings)
    if manager := service.manager():
        summary = f"Install and start the worker as a {manager} service"
        plan.add(Step(summary, partial(service.install, settings)))
    else:
        plan.notes.append("Neither launchd nor systemd answers, so the worker starts on demand.")
    return plan


def plan_uninstall(settings: Settings) -> Plan:
    settings = _with_registered_db(settings)
    plan = Plan(notes=[f"Your memories stay in {settings.db}."])
    for profile in profiles.every(settings):
        with profiles.chosen(profile):
            for host in _HOSTS:
                host.unwire(plan, settings)
    if profiles.path(settings).exists():
        plan.add(Step(f"Delete {profiles.path(settings)}", profiles.path(settings).unlink))
    if service.installed(settings):
        plan.add(Step("Stop and remove the worker service", partial(service.uninstall, settings)))
    provider.unwire(plan, settings)
    worker_lock = workers.WorkerLock(settings.db)
    if worker_lock.worker() is not None or worker_lock.expected():
        plan.add(Step("Stop the worker", partial(workers.stop, settings)))
    return plan


def checks(settings: Settings) -> list[Check]:
    found = []
    for host in _HOSTS:
        try:
            found += host.checks(settings) if host.is_present() else []
        except (NestedMemoryError, OSError) as error:
            found.append(Check(host.NAME, "fail", str(error), "Fix that, then run `nmem setup`."))
    nothing = f"found none of {', '.join(host.NAME for host in _HOSTS)}"
    return found or [Check("hosts", "warn", nothing, launcher.RUN_SETUP)]


def _wire_database(plan: Plan, settings: Settings) -> None:
    def prepare() -> None:
        open_context(settings).db.close()
        profiles.record(settings)

    files.ensure_writable(settings.db)
    verb = "Use" if settings.db.exists() else "Create"
    plan.add(Step(f"{verb} the database {settings.db}", prepare, essential=True))


def _with_registered_db(settings: Settings) -> Settings:
    """Keep the registered database, so a second setup does not part hosts from their memories."""
    if os.environ.get(launcher.DB) or "db" in provider.config_spellings(settings):
        return settings
    for started in (host.registered(settings) for host in _HOSTS):
        if started and started.env.get(launcher.DB):
            return replace(settings, db=paths.absolute(started.env[launcher.DB]))
    return settings
