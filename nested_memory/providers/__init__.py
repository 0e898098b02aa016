"""The models that answer distillation requests, and the rules that do so when there is none.

Importing this package loads no SDK, so any front end may ask which provider is in force.
"""

from dataclasses import replace
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.providers import credentials
from nested_memory.providers.base import Offline, Provider, Spec


def spec(name: str) -> Spec:
    return next(each for each in specs() if each.name == name)


def specs() -> tuple[Spec, ...]:
    """Return the providers that call a model. Only whoever needs one pays for loading them."""
    from nested_memory.providers.anthropic_api import ANTHROPIC, BEDROCK, VERTEX
    from nested_memory.providers.claude_cli import CLAUDE_CLI
    from nested_memory.providers.openai_api import OPENAI

    return CLAUDE_CLI, ANTHROPIC, OPENAI, BEDROCK, VERTEX


def provider_name(settings: Settings) -> str:
    """Return the provider in force. `auto` takes `anthropic` if a key was chosen, and no other."""
    if settings.provider != "auto":
        return settings.provider
    return "anthropic" if credentials.find(settings, spec("anthropic")) else "offline"


def current(settings: Settings) -> Spec | None:
    """Return the spec of the provider in force, or None if that is `offline`."""
    name = provider_name(settings)
    return None if name == "offline" else spec(name)


def save_variables(settings: Settings) -> Path | None:
    """Save this shell's credential for the provider that it implies, and return its file if any."""
    chosen = current(replace(settings, typed=True))
    return credentials.save(settings, chosen) if chosen else None


def unsaved_key_notice(settings: Settings) -> str:
    """Return what to tell the user if this environment has a key that the worker will not use."""
    chosen = current(replace(settings, typed=True))
    changed = credentials.changed_in_shell(settings, chosen) if chosen else []
    if not (chosen and (name := next((each for each in chosen.keys if each in changed), ""))):
        return ""
    return (
        f"{name} is set here but was not saved, so no conversation is sent with it. To distill "
        f"with it, run `nmem setup --provider {chosen.name}` in a shell that has it."
    )


def choose(settings: Settings) -> Provider:
    """Create the provider in force."""
    if chosen := current(settings):
        return chosen.create(settings)
    return Offline()
