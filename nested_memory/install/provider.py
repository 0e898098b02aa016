"""Offer the providers, record the user's choice, and check that a worker can use it."""

import os
from dataclasses import replace
from functools import partial

import tomlkit

from nested_memory import actors, config
from nested_memory.config import Settings
from nested_memory.install import files
from nested_memory.install.check import Check
from nested_memory.install.plan import Plan, Step
from nested_memory.providers import Rejected, credentials, registry
from nested_memory.providers.base import Spec

RECOMMENDED = "claude-cli"
TOKENS_PER_CONVERSATION = 3_500
"""What distilling a median conversation costs. docs/benchmarks/ has the measurement."""

HOW_TO_GET_A_MODEL = (
    "For a model, run `nmem setup --provider claude-cli` to spend your Claude subscription,\n"
    "or `nmem setup --provider anthropic` with ANTHROPIC_API_KEY set."
)
_WITHOUT_MODEL = "Provider: offline. Nothing leaves this machine, and L3 and L4 wait for a model."


def menu(settings: Settings) -> str:
    """Return the question that `nmem setup` asks in a terminal."""
    choices = {spec.name: spec.summary for spec in registry.specs()}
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


def wire(plan: Plan, settings: Settings, *, chosen: bool) -> None:
    """Plan the provider's setup. `chosen` says that the user has just named it."""
    values = {"provider": settings.provider} if chosen else {}
    settings = replace(settings, typed=actors.in_shell() == "user")  # An agent chooses no key.
    if spec := registry.current(settings):
        values |= _wire_model(plan, settings, spec)
    else:
        plan.notes.append(f"{_WITHOUT_MODEL}\n{HOW_TO_GET_A_MODEL}")
    overruled = config.load_settings().provider != settings.provider
    if overruled and os.environ.get("NESTED_MEMORY_PROVIDER"):
        plan.notes.append("NESTED_MEMORY_PROVIDER is set here and beats config.toml. Unset it.")
    plan.add(_config_step(settings, values))


def unwire(plan: Plan, settings: Settings) -> None:
    for path in (credentials.path(settings, spec) for spec in registry.specs()):
        if path.exists():
            plan.add(Step(f"Delete the worker's copy of your credential, {path}", path.unlink))
    document, key = _document(settings), config_spellings(settings).get("provider")
    if key and document.pop(key) != "offline":  # Some providers need no saved credential.
        write = partial(files.replace, settings.config, document.as_string())
        plan.add(Step(f"Remove the provider from {settings.config}", write))


def check(settings: Settings, spec: Spec) -> Check:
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


def config_spellings(settings: Settings) -> dict[str, str]:
    """Return the settings that config.toml has, each as it is spelt there."""
    return {config.setting_name(key): key for key in _document(settings)}


def _cost(settings: Settings) -> str:
    return (
        f"A median conversation costs about {TOKENS_PER_CONVERSATION:,} tokens, "
        f"and daily_tokens limits a day to {settings.daily_tokens:,}."
    )


def _wire_model(plan: Plan, settings: Settings, spec: Spec) -> dict[str, str]:
    """Plan to save the shell's credential, and return the settings to write."""
    here = credentials.to_save(settings, spec) if settings.typed else {}
    destination = spec.destination(here or credentials.environment(settings, spec))
    plan.notes.append(
        f"Provider: {spec.name}. Conversations and notes go to {destination}.\n{_cost(settings)}"
    )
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


def _config_step(settings: Settings, values: dict[str, str]) -> Step | None:
    document, spellings = _document(settings), config_spellings(settings)
    spelt = {spellings.get(key, key): value for key, value in values.items()}
    changes = {key: value for key, value in spelt.items() if document.get(key) != value}
    if not changes:
        return None
    files.ensure_writable(settings.config)
    document.update(changes)
    write = partial(files.replace, settings.config, document.as_string())
    return Step(f"Write to {settings.config}", write, tomlkit.dumps(changes).splitlines())


def _document(settings: Settings) -> tomlkit.TOMLDocument:
    return tomlkit.parse(config.read_config_text(settings.config))
