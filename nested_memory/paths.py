"""The user's config and log folders.

These are the places that platformdirs would name. The hooks need them before every prompt,
and may import only the standard library.
"""

import os
import sys
from pathlib import Path

_APP = "nested-memory"


def config_folder() -> Path:
    return _folder("XDG_CONFIG_HOME", ".config", on_macos="Library/Application Support")


def log_folder() -> Path:
    return _folder("XDG_STATE_HOME", ".local/state", on_macos="Library/Logs")


def absolute(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` expanded, in a form that means the same from any folder."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step with one that only its owner can read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(text.encode())
    draft.replace(path)


def _folder(xdg_variable: str, on_linux: str, *, on_macos: str) -> Path:
    chosen = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else xdg_variable)
    usual = {"darwin": on_macos, "win32": "AppData/Local"}.get(sys.platform, on_linux)
    return absolute(chosen or Path.home() / usual) / _APP


def codex_home() -> Path:
    return absolute(os.environ.get("CODEX_HOME") or "~/.codex")


def gemini_home() -> Path:
    return absolute(os.environ.get("GEMINI_CLI_HOME") or "~") / ".gemini"


def as_text(path: str | os.PathLike[str]) -> str:
    """Return the real path as text that can be stored, even if its name is not UTF-8."""
    return os.fsencode(os.path.realpath(path)).decode(errors="replace")
