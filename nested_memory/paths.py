"""Where the user's files are, and how their bytes become text."""

import io
import os
import sys
from json import detect_encoding
from pathlib import Path

# The user's config and log folders.
#
# These are the places that platformdirs would name. The hooks need them before every prompt,
# and may import only the standard library.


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


def as_text(path: str | os.PathLike[str]) -> str:
    """Return the real path as text that can be stored, even if its name is not UTF-8."""
    return os.fsencode(os.path.realpath(path)).decode(errors="replace")


# Turn bytes into text, in the same way for every file, pipe and payload.


def decode(raw: bytes, errors: str = "strict") -> str:
    """Return the text of UTF-8, UTF-16 or UTF-32 bytes, without a byte order mark."""
    return raw.decode(detect_encoding(raw), errors)


def open_text(file: io.BufferedReader, encoding: str | None = None) -> io.TextIOWrapper:
    """Decode a file while it is read. Invalid UTF-8 comes through as surrogate escapes."""
    return io.TextIOWrapper(file, encoding or detect_encoding(file.peek(4)), "surrogateescape")


def well_formed(text: str) -> str:
    """Return text that UTF-8 can hold: a lone surrogate becomes U+FFFD."""
    if text.isascii():
        return text
    try:  # Under LANG=C, Python hands us a command line's UTF-8 as escaped bytes.
        return text.encode(errors="surrogateescape").decode(errors="replace")
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def put_pythonpath_last() -> None:
    """Let our own packages win over those of a project that sets PYTHONPATH for itself."""
    given = os.environ.get("PYTHONPATH")
    theirs = set(map(os.path.abspath, given.split(os.pathsep))) if given else set()
    sys.path.sort(key=theirs.__contains__)
