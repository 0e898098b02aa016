"""Set up, uninstall and check the wiring: the database, the provider, the hosts and the worker."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import tomlkit

from nested_memory import config, model, paths, providers, workers
from nested_memory.config import Settings
from nested_memory.database import open_context, opened_for_dry_run
from nested_memory.errors import NestedMemoryError
from nested_memory.hosts import desktop, entries, files
from nested_memory.hosts.claude_code import settings as claude_code
from nested_memory.hosts.codex import settings as codex
from nested_memory.hosts.files import Check, Plan, Step
from nested_memory.hosts.gemini import settings as gemini
from nested_memory.hosts.openclaw import settings as openclaw
from nested_memory.providers import credentials
from nested_memory.providers.base import Rejected, Spec
from nested_memory.store import backlog
from nested_memory.store.files import unsafe_place
from nested_memory.text.display import counted
from nested_memory.workers import service

# The host folders in which setup has run, so that uninstall can undo all of them.


Profile = dict[str, str]
"""The variables that move the hosts' settings. An empty value means the usual folder."""

_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")


def _profiles_path(settings: Settings) -> Path:
    return settings.config.with_name("profiles.json")


def _record_profile(settings: Settings) -> None:
    """Note this shell's profile."""
    known = _recorded(settings)
    if any(_here().values()) and _here() not in known:
        paths.write_private(_profiles_path(settings), json.dumps({"profiles": [*known, _here()]}))


def _every_profile(settings: Settings) -> list[Profile]:
    return [_here(), dict.fromkeys(_VARIABLES, ""), *_recorded(settings)]


@contextmanager
def _in_profile(profile: Profile) -> Iterator[None]:
    """Let the hosts' modules see another profile's folders."""
    before = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    os.environ.update(profile)
    try:
        yield
    finally:
        for name in profile:
            os.environ.pop(name)
        os.environ.update(before)


def _here() -> Profile:
    given = {name: os.environ.get(name, "") for name in _VARIABLES}
    return {name: value and str(paths.absolute(value)) for name, value in given.items()}


def _recorded(settings: Settings) -> list[Profile]:
    return list(files.read(_profiles_path(settings)).get("profiles", []))


class Host(Protocol):
    NAME: str

    def is_present(self) -> bool: ...
    def wire(self, plan: Plan, settings: Settings) -> None: ...
    def unwire(self, plan: Plan, settings: Settings) -> None: ...
    def checks(self, settings: Settings) -> list[Check]: ...
    def registered(self, settings: Settings) -> entries.Launcher | None: ...


_HOSTS: tuple[Host, ...] = (claude_code, desktop, codex, gemini, openclaw)


def plan_setup(
    settings: Settings, *, provider_chosen: bool = False, allow_tools: bool = True
) -> Plan:
    """Plan the setup. Every file is checked here, so a bad one stops it before any change."""
    settings = with_registered_db(settings)
    plan = Plan(allow_tools=allow_tools)
    _wire_database(plan, settings)
    _wire_provider(plan, settings, chosen=provider_chosen)
    present = [host for host in _HOSTS if host.is_present()]
    if not present:
        plan.notes.append("Claude Code is not installed yet. It will find this setup once it is.")
    for host in present or [claude_code]:
        host.wire(plan, settings)
    read = ["the commit messages of your repositories"] * settings.git_history
    read += ["Claude Code's own memory folder"] * settings.capture
    if read:
        plan.notes.append(f"Beside your conversations, it reads {' and '.join(read)}.")
    if manager := service.manager():
        summary = f"Install and start the worker as a {manager} service"
        plan.add(Step(summary, partial(service.install, settings)))
    else:
        plan.notes.append("Neither launchd nor systemd answers, so the worker starts on demand.")
    return plan


def plan_uninstall() -> Plan:
    try:
        settings = with_registered_db(config.load_settings())
    except NestedMemoryError:  # A bad setting must not keep us installed.
        settings = with_registered_db(config.switched_off())
    plan = Plan(notes=[f"Your memories stay in {settings.db}."])
    for profile in _every_profile(settings):
        with _in_profile(profile):
            for host in _HOSTS:
                host.unwire(plan, settings)
    if _profiles_path(settings).exists():
        plan.add(Step(f"Delete {_profiles_path(settings)}", _profiles_path(settings).unlink))
    if service.installed():
        plan.add(Step("Stop and remove the worker service", service.uninstall))
    _unwire_provider(plan, settings)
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
    return found or [Check("hosts", "warn", nothing, entries.RUN_SETUP)]


def _wire_database(plan: Plan, settings: Settings) -> None:
    def prepare() -> None:
        open_context(settings).db.close()
        _record_profile(settings)

    files.ensure_writable(settings.db)
    plan.notes += filter(None, [unsafe_place(settings.db)])
    verb = "Use" if settings.db.exists() else "Create"
    plan.add(Step(f"{verb} the database {settings.db}", prepare, essential=True))


def with_registered_db(settings: Settings) -> Settings:
    """Keep the registered database, so a second setup does not part hosts from their memories."""
    if os.environ.get(entries.DB) or "db" in _document(settings):
        return settings
    for started in (host.registered(settings) for host in _HOSTS):
        if started and started.env.get(entries.DB):
            return replace(settings, db=paths.absolute(started.env[entries.DB]))
    return settings


# Offer the providers, record the user's choice, and check that a worker can use it.


RECOMMENDED = "claude-cli"
TOKENS_PER_CONVERSATION = 10_000
"""What distilling a conversation costs, on average."""

HOW_TO_GET_A_MODEL = (
    "For a model, run `nmem setup --provider claude-cli` to spend your Claude subscription,\n"
    "or `nmem setup --provider anthropic` with ANTHROPIC_API_KEY set."
)
_WITHOUT_MODEL = "Provider: offline. Nothing leaves this machine, and habits are only counted."


def provider_menu(settings: Settings) -> str:
    """Return the question that `nmem setup` asks in a terminal."""
    choices = {spec.name: spec.summary for spec in providers.specs()}
    choices[RECOMMENDED] += " (recommended)"
    choices["offline"] = "no model: nothing leaves this machine, and few facts are made"
    choices["auto"] = "anthropic if setup saves an API key, otherwise offline"
    return "\n".join(
        [
            "Which model should turn your conversations into lasting facts?",
            *(f"  {name:<12}{summary}" for name, summary in choices.items()),
            _cost(settings),
            f"Type {RECOMMENDED} to allow that, or press Enter to keep {settings.provider}.",
        ]
    )


def _wire_provider(plan: Plan, settings: Settings, *, chosen: bool) -> None:
    """Plan the provider's setup. `chosen` says that the user has just named it."""
    values = {"provider": settings.provider} if chosen else {}
    settings = replace(settings, typed=model.actor_in_shell() == "user")  # An agent chooses no key.
    if spec := providers.current(settings):
        values |= _wire_model(plan, settings, spec)
    else:
        plan.notes.append(f"{_WITHOUT_MODEL}\n{HOW_TO_GET_A_MODEL}")
    overruled = config.load_settings().provider != settings.provider
    if overruled and os.environ.get("NESTED_MEMORY_PROVIDER"):
        plan.notes.append("NESTED_MEMORY_PROVIDER is set here and beats config.toml. Unset it.")
    plan.add(_config_step(settings, values))


def _unwire_provider(plan: Plan, settings: Settings) -> None:
    for path in (credentials.path(settings, spec) for spec in providers.specs()):
        if path.exists():
            plan.add(Step(f"Delete the worker's copy of your credential, {path}", path.unlink))
    document = _document(settings)
    if document.pop("provider", "offline") != "offline":  # Some providers need no saved credential.
        write = partial(files.replace, settings.config, document.as_string())
        plan.add(Step(f"Remove the provider from {settings.config}", write))


def check_provider(settings: Settings, spec: Spec) -> Check:
    """Check, without calling the model, that a worker has what the provider needs."""
    try:
        spec.create(settings).check()
    except Rejected as error:
        return Check("provider", "fail", f"{spec.name}: {error}", error.hint)
    if unsaved := ", ".join(credentials.changed_in_shell(settings, spec)):
        detail = f"{spec.name}: the worker uses what was saved, and not this shell's {unsaved}."
        return Check("provider", "warn", detail, "If it should, run `nmem setup` here.")
    if spec.name == "openai" and settings.fast_model == Settings.fast_model:
        detail = f"openai: no model is named, so the server is asked for {settings.fast_model}."
        return Check("provider", "warn", detail, "Set fast_model in config.toml to one of its own.")
    models = ", ".join(spec.create(settings).models())
    destination = spec.destination(credentials.environment(settings, spec))
    return Check("provider", "ok", f"{spec.name}: {models}. Conversations go to {destination}.")


def _cost(settings: Settings) -> str:
    return (
        f"A conversation costs about {TOKENS_PER_CONVERSATION:,} tokens, "
        f"and daily_tokens limits a day to {settings.daily_tokens:,}."
    )


def _wire_model(plan: Plan, settings: Settings, spec: Spec) -> dict[str, str]:
    """Plan to save the shell's credential, and return the settings to write."""
    here = credentials.to_save(settings, spec) if settings.typed else {}
    destination = spec.destination(here or credentials.environment(settings, spec))
    plan.notes.append(
        f"Provider: {spec.name}. Conversations and notes go to {destination}.\n{_cost(settings)}"
    )
    plan.notes += _backlog_notice(settings)
    if here:
        path = credentials.path(settings, spec)
        files.ensure_writable(path)
        summary = f"Save this shell's {', '.join(here)} in {path}"
        summary += ", in place of what it holds" * bool(credentials.saved(settings, spec))
        why = "only you can read it; the worker uses no other"
        plan.add(Step(summary, partial(credentials.save, settings, spec), [why]))
    model = spec.create(settings)
    try:
        model.check()
    except Rejected as error:
        plan.notes.append(f"{error} {error.hint}")
        return {}
    return model.pinned_settings()


def _backlog_notice(settings: Settings) -> list[str]:
    """Say that a model is also sent what was stored while there was none."""
    with opened_for_dry_run(settings) as ctx:
        counts = zip(backlog.passed_over(ctx.db), ("conversation", "note"), strict=True)
    waiting = " and ".join(counted(count, noun) for count, noun in counts if count)
    notice = (
        f"It will also be sent the {waiting} that you stored with no model, in the nightly runs.\n"
        "To keep some back, first delete them with `nmem forget`."
    )
    return [notice] if waiting else []


def _config_step(settings: Settings, values: dict[str, str]) -> Step | None:
    document = _document(settings)
    changes = {key: value for key, value in values.items() if document.get(key) != value}
    if not changes:
        return None
    files.ensure_writable(settings.config)
    document.update(changes)
    write = partial(files.replace, settings.config, document.as_string())
    return Step(f"Write to {settings.config}", write, tomlkit.dumps(changes).splitlines())


def _document(settings: Settings) -> tomlkit.TOMLDocument:
    with suppress(ValueError, RecursionError):  # Only uninstall gets here with a broken file.
        return tomlkit.parse(config.read_config_text(settings.config))
    return tomlkit.document()
