"""Find a provider's variables in the environment, or in the file that `nmem setup` saved.

They are taken from one of the two and never mixed, so a key goes only to its own address.
"""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.providers import environment
from nested_memory.providers.base import Rejected, Spec, Variables

SAVE_AGAIN = "then run 'nmem setup' and 'nmem compress'."


def path(settings: Settings, spec: Spec) -> Path:
    suffix = "" if spec.name == "anthropic" else f"-{spec.name}"
    return settings.config.with_name(f"credentials{suffix}.json")


def find(settings: Settings, spec: Spec) -> Variables:
    """Return the saved variables, unless there are none or the environment has another key.

    What was saved after a server started corrects that server's environment, and so wins.
    """
    here, kept = in_environment(spec), saved(settings, spec)
    if kept and environment.predates(path(settings, spec).stat().st_mtime):
        return kept
    other_key = any(here[name] != kept.get(name) for name in spec.overriding if name in here)
    return here if other_key or not kept else kept


def in_environment(spec: Spec) -> Variables:
    return spec.select(_filled(os.environ))


def saved(settings: Settings, spec: Spec) -> Variables:
    try:
        found = json.loads(path(settings, spec).read_bytes())
    except (OSError, ValueError):
        return {}
    return spec.select(_filled(found)) if isinstance(found, dict) else {}


def save(settings: Settings, spec: Spec) -> Path | None:
    """Save the shell's variables for a worker that has no shell. Return None if there are none."""
    if not (found := in_environment(spec)):
        return None
    paths.write_private(path(settings, spec), json.dumps(found, indent=2) + "\n")
    return path(settings, spec)


def only(names: Iterable[str], variables: Variables) -> Variables:
    return {name: variables[name] for name in names if name in variables}


def check_spelling(variables: Variables) -> None:
    """Reject a mistyped key or address, which an HTTP client would report as a network fault."""
    for name, value in variables.items():
        if name.endswith("_URL") and not value.lower().startswith(("http://", "https://")):
            problem = "does not start with http:// or https://"
        elif ("_KEY" in name or "_TOKEN" in name) and not (value.isascii() and value.isprintable()):
            problem = "holds a character that no API key has"
        else:
            continue
        raise Rejected(f"{name} {problem}.", f"Correct it, {SAVE_AGAIN}")


def _filled(variables: Mapping[str, object]) -> Variables:
    return {name: text for name, value in variables.items() if (text := str(value or "").strip())}
