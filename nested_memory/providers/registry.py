"""Load providers by name. Each entry of `config.PROVIDER_MODULES` names a module with a `SPEC`."""

from importlib import import_module
from pathlib import Path

from nested_memory.config import PROVIDER_MODULES, Settings
from nested_memory.providers import credentials
from nested_memory.providers.base import Provider, Spec, Variables


def spec(name: str) -> Spec:
    found: Spec = import_module(f"{__package__}.{PROVIDER_MODULES[name]}").SPEC
    return found


def specs() -> list[Spec]:
    return [spec(name) for name in PROVIDER_MODULES]


def provider_name(settings: Settings) -> str:
    """Return the provider in force. `auto` takes `anthropic` if it has a key, and no other."""
    if settings.provider != "auto":
        return settings.provider
    return "anthropic" if credentials.find(settings, spec("anthropic")) else "offline"


def current(settings: Settings) -> Spec | None:
    """Return the spec of the provider in force, or None if that is `offline`."""
    name = provider_name(settings)
    return None if name == "offline" else spec(name)


def variables(settings: Settings) -> Variables:
    """Return the credential and address that the provider in force would use."""
    chosen = current(settings)
    return credentials.find(settings, chosen) if chosen else {}


def save_variables(settings: Settings) -> Path | None:
    """Save this shell's credential for the provider in force, and return its file if any."""
    chosen = current(settings)
    return credentials.save(settings, chosen) if chosen else None


def choose(settings: Settings) -> Provider:
    """Create the provider in force."""
    if chosen := current(settings):
        return chosen.create(settings)
    from nested_memory.providers.offline import Offline

    return Offline()
