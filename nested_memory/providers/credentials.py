"""Use only a credential that the user chose.

A hook or a server inherits whatever a project sets for its own app, so a worker uses what setup
saved. Only a command that the user typed may fall back on its shell's key. Every SDK reads the
environment for itself, so a call runs in one that holds the chosen variables and no others.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.providers.base import Rejected, Spec, Variables

SAVE_AGAIN = "then run 'nmem setup' and 'nmem compress'."

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_ROUTE = (
    *PROXIES,
    *map(str.lower, PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    "CLAUDE_CONFIG_DIR",
)
"""What else decides where a request goes, and who can read it. It is saved with the credential."""
_NEVER_INHERITED = (
    *_ROUTE,
    *("ANTHROPIC_", "CLAUDE", "MAX_THINKING_TOKENS", "OPENAI_", "AWS_", "BOTO_"),
    *("GOOGLE_", "GCLOUD_", "GCE_", "CLOUD_ML_", "CLOUDSDK_", "VERTEX_"),
    *("OTEL_", "NODE_OPTIONS", "NODE_TLS_", "SSLKEYLOGFILE"),
)
_LOOPBACK = r"(?i)https?://(?:[^/@]*@)?(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?:[:/]|$)"
_ONLY_RESTRICTS = "CLAUDE_CODE_DISABLE_"


def path(settings: Settings, spec: Spec) -> Path:
    suffix = "" if spec.name == "anthropic" else f"-{spec.name}"
    return settings.config.with_name(f"credentials{suffix}.json")


def find(settings: Settings, spec: Spec) -> Variables:
    """Return the provider's credential and address. Saved ones and a shell's never mix."""
    return saved(settings, spec) or (in_shell(spec) if settings.typed else {})


def in_shell(spec: Spec) -> Variables:
    return spec.select(_filled(os.environ))


def saved(settings: Settings, spec: Spec) -> Variables:
    return spec.select(_read(settings, spec))


def changed_in_shell(settings: Settings, spec: Spec) -> list[str]:
    """Return the names of the provider's variables that differ here from what was saved."""
    kept = saved(settings, spec)
    return [name for name, value in in_shell(spec).items() if value != kept.get(name)]


def to_save(settings: Settings, spec: Spec) -> Variables:
    """Return what setup would save from this shell, which is nothing if the file has it already."""
    wanted = (in_shell(spec) or saved(settings, spec)) | only(_ROUTE, _filled(os.environ))
    return {} if wanted == _read(settings, spec) else wanted


def save(settings: Settings, spec: Spec) -> Path | None:
    """Save the shell's variables for the worker, and return the file if that changed it."""
    if not (wanted := to_save(settings, spec)):
        return None
    paths.write_private(path(settings, spec), json.dumps(wanted, indent=2) + "\n")
    return path(settings, spec)


def environment(settings: Settings, spec: Spec) -> Variables:
    """Return the whole environment in which the provider is called."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_ONLY_RESTRICTS) or not name.startswith(_NEVER_INHERITED)
    }
    route = (_filled(os.environ) if settings.typed else {}) | _read(settings, spec)
    chosen = find(settings, spec)
    if any(name.endswith("_URL") and re.match(_LOOPBACK, url) for name, url in chosen.items()):
        route = {name: value for name, value in route.items() if name.upper() not in PROXIES}
        route["no_proxy"] = "*"  # Or else the system's own proxy would be used.
    return inherited | only(_ROUTE, route) | chosen


@contextmanager
def in_force(settings: Settings, spec: Spec) -> Iterator[None]:
    """Make `environment` that of this process, for an SDK to read."""
    before, chosen = dict(os.environ), environment(settings, spec)
    _check_authority(chosen.get("SSL_CERT_FILE"))
    _set_environment(chosen)
    try:
        yield
    finally:
        _set_environment(before)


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


def without_password(address: str) -> str:
    return address.rpartition("@")[2]


def _check_authority(file: str | None) -> None:
    import ssl

    try:
        if file:
            ssl.create_default_context(cafile=file)
    except OSError:
        problem = f"SSL_CERT_FILE names {file}, which is missing or holds no certificate."
        raise Rejected(problem, f"Correct it, {SAVE_AGAIN}") from None


def _read(settings: Settings, spec: Spec) -> Variables:
    try:
        found = json.loads(path(settings, spec).read_bytes())
    except (OSError, ValueError):
        return {}
    return _filled(found) if isinstance(found, dict) else {}


def _set_environment(variables: Variables) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _filled(variables: Mapping[str, object]) -> Variables:
    return {name: text for name, value in variables.items() if (text := str(value or "").strip())}
