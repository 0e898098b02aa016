"""Record the user's choice of provider, with what a worker needs to use it from no shell."""

import os
from functools import partial

import tomlkit

from nested_memory import config, providers
from nested_memory.config import Settings
from nested_memory.install import files
from nested_memory.install.plan import Plan, Step
from nested_memory.providers import claude_cli, credentials

_OUTLOOK = {
    "anthropic": "Provider: anthropic. Conversations and notes go to the API, on your key.",
    "claude-cli": (
        "Provider: claude-cli. Conversations and notes go to `claude -p`, on your subscription."
    ),
    "offline": (
        "Provider: offline. Nothing leaves this machine, and L3 and L4 wait for a model.\n"
        "For a model, run `nmem setup --provider anthropic` with ANTHROPIC_API_KEY set,\n"
        "or `nmem setup --provider claude-cli` to spend your Claude subscription."
    ),
    "auto": (
        "Provider: auto, which is offline for now: L3 and L4 wait for a model.\n"
        "Once your agent or shell has ANTHROPIC_API_KEY, conversations and notes go to the API.\n"
        "`nmem setup --provider offline` rules that out, and\n"
        "`nmem setup --provider claude-cli` spends your Claude subscription instead."
    ),
}


def wire(plan: Plan, settings: Settings, *, chosen: bool) -> None:
    """`chosen` says that the user has just named `settings.provider`."""
    name = providers.provider_name(settings)
    values = {"provider": settings.provider} if chosen else {}
    plan.notes.append(_OUTLOOK[settings.provider if name == "offline" else name])
    if name == "anthropic":
        _keep_credential(plan, settings)
    if name == "claude-cli":
        values |= _locate_claude(plan, settings)
    overruled = config.load_settings().provider != settings.provider
    if overruled and os.environ.get("NESTED_MEMORY_PROVIDER"):
        plan.notes.append("NESTED_MEMORY_PROVIDER is set here and beats config.toml. Unset it.")
    plan.add(_config_step(settings, values))


def unwire(plan: Plan, settings: Settings) -> None:
    path = credentials.key_path(settings)
    if path.exists():
        plan.add(Step(f"Delete the worker's copy of your credential, {path}", path.unlink))


def config_spellings(settings: Settings) -> dict[str, str]:
    """The settings that config.toml has, each as it is spelt there."""
    return {config.setting_name(key): key for key in _document(settings)}


def _keep_credential(plan: Plan, settings: Settings) -> None:
    found, path = credentials.find(settings), credentials.key_path(settings)
    if not found:
        plan.notes.append("There is no API key yet. Set ANTHROPIC_API_KEY and run this again.")
    elif found != files.read_json(path):
        files.ensure_writable(path)
        summary = f"Save this shell's API credential in {path}"
        why = "only you can read it; a worker that no shell started needs it"
        plan.add(Step(summary, partial(credentials.save_key, settings), [why]))


def _locate_claude(plan: Plan, settings: Settings) -> dict[str, str]:
    """A service has a short PATH of its own, so it gets the program's full path."""
    if program := claude_cli.locate(settings):
        return {"claude_command": program}
    plan.notes.append(f"`{settings.claude_command}` was not found. Install it and run this again.")
    return {}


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
