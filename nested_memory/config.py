"""Settings. A flag beats the environment, which beats config.toml."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from functools import partial
from pathlib import Path
from typing import Any

from nested_memory import paths, validate
from nested_memory.errors import InvalidInput, NestedMemoryError

PROVIDERS = ("auto", "claude-cli", "anthropic", "openai", "bedrock", "vertex", "offline")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
ENV_PREFIX = "NESTED_MEMORY_"

_MAX_FILE_BYTES = 1_000_000
_MAX_DOTS = 2_000
"""The TOML parser takes quadratic time over a dotted key."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/settings.md explains each of these."""

    config: Path
    db: Path
    log: Path
    project: str = ""
    provider: str = "auto"
    fast_model: str = "claude-haiku-5-5"
    strong_model: str = "claude-sonnet-5-5"
    claude_command: str = "claude"
    daily_tokens: int = 500_000
    context_tokens: int = 0
    autostart: bool = True
    idle_seconds: int = 180
    auto_l4: bool = True
    l1_threshold: int = 50
    l2_threshold: int = 100
    l3_threshold: int = 30
    daily_at: time = time(3, 0)
    weekly_day: str = "monday"
    weekly_at: time = time(3, 30)
    monthly_day: int = 1
    monthly_at: time = time(4, 0)
    briefing_chars: int = 6_000
    recall: bool = True
    recall_notice: bool = True
    capture: bool = True
    capture_exclude: tuple[str, ...] = ()
    capture_pause_seconds: int = 600
    git_history: bool = True
    semantic_model: str = ""
    backups: int = 3
    sync_minutes: int = 15
    sync_exchanges: bool = False
    sync_exclude: tuple[str, ...] = ()
    typed: bool = False
    """Not a setting: the user typed this command, so its shell's key may serve if none is saved."""

    def threshold(self, layer: int) -> int:
        """Return how many pending memories of `layer` start a job."""
        return (self.l1_threshold, self.l2_threshold, self.l3_threshold)[layer - 1]


def config_path() -> Path:
    chosen = os.environ.get(f"{ENV_PREFIX}CONFIG")
    return paths.absolute(chosen) if chosen else paths.config_folder() / "config.toml"


def is_off() -> bool:
    """Tell whether the hooks are to tell and capture nothing in this run."""
    value = os.environ.get(f"{ENV_PREFIX}OFF", "").strip().lower()
    return value not in ("", "0", "false", "no", "off")


def load_settings(**flags: object) -> Settings:
    """Load the settings in force. A flag whose value is None was not given."""
    path = config_path()
    values: dict[str, Any] = {
        "db": Path.home() / ".nested-memory.db",
        "log": paths.log_folder() / "worker.log",
        **_from_file(path),
    }
    for key, read in _READERS.items():
        variable = ENV_PREFIX + key.upper()
        if flags.get(key) is not None:
            values[key] = read(flags[key], key)
        elif os.environ.get(variable, "").strip():
            values[key] = read(os.environ[variable], variable)
    return Settings(config=path, **values)


def switched_off() -> Settings:
    """Return settings with capture off, for when the user's own cannot be read."""
    chosen = os.environ.get(f"{ENV_PREFIX}DB", "")
    table: dict[str, Any] = {"db": chosen.strip() and paths.absolute(chosen)}
    with suppress(NestedMemoryError, ValueError, RecursionError):
        import tomllib

        table["db"] = table["db"] or tomllib.loads(read_config_text(config_path())).get("db")
    db = _path(table["db"] or Path.home() / ".nested-memory.db", "db", config_path().parent)
    return Settings(config=config_path(), db=db, log=Path(), capture=False)


def read_config_text(path: Path) -> str:
    """Return the file's text, which is empty if there is no file."""
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise NestedMemoryError(f"Cannot read {path}: {error.strerror}.") from error
    if len(raw) > _MAX_FILE_BYTES:
        raise NestedMemoryError(f"{path} is over the limit of {_MAX_FILE_BYTES:,} bytes.")
    if raw.count(b".") > _MAX_DOTS:
        raise NestedMemoryError(f"{path} is over the limit of {_MAX_DOTS:,} dots.")
    try:
        return "\n".join(paths.decode(raw).splitlines()) + "\n"
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise NestedMemoryError(f"{path}, line {line}: not UTF-8. Save it as UTF-8.") from error


def _from_file(path: Path) -> dict[str, object]:
    text = read_config_text(path)
    if not text:
        return {}
    import tomllib  # Most users have no file, and their hooks need not pay for the parser.

    try:
        return _read_table(tomllib.loads(text), path.parent)
    except RecursionError:
        raise NestedMemoryError(f"{path} is nested too deeply to be a config file.") from None
    except ValueError as error:
        raise NestedMemoryError(f"{path}: {error}") from error


def _read_table(table: Mapping[str, object], folder: Path) -> dict[str, object]:
    values: dict[str, object] = {}
    for key, value in table.items():
        if key not in _READERS:
            from difflib import get_close_matches

            names = get_close_matches(key.lower(), _READERS) or _READERS
            raise InvalidInput(f"{key!r} is no setting. Did you mean one of: {', '.join(names)}?")
        # A relative path must not change its meaning with the folder of each command.
        read = partial(_path, folder=folder) if _READERS[key] is _path else _READERS[key]
        values[key] = read(value, key)
    return values


def _path(value: object, field: str, folder: Path = Path()) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise validate.error(field, "a path", value)
    return paths.absolute(folder / os.path.expanduser(value))


def _time(value: object, field: str) -> time:
    try:
        hour, minute, *_ = str(value).split(":")
        return time(int(hour), int(minute))
    except (ValueError, OverflowError):
        raise validate.error(field, "a local time such as 03:00", value) from None


def _choice(options: tuple[str, ...], value: object, field: str) -> str:
    chosen = str(value).strip().lower().replace("_", "-")
    if chosen not in options:
        raise validate.error(field, f"one of {', '.join(options)}", value)
    return chosen


_count = partial(validate.integer, low=0, high=10**12)
_threshold = partial(validate.integer, low=1, high=10**9)

_READERS: dict[str, Callable[[object, str], object]] = {
    "db": _path,
    "log": _path,
    "project": validate.name,
    "provider": partial(_choice, PROVIDERS),
    "fast_model": validate.name,
    "strong_model": validate.name,
    "claude_command": validate.name,
    "daily_tokens": _count,
    "context_tokens": _count,
    "autostart": validate.boolean,
    "idle_seconds": _threshold,
    "auto_l4": validate.boolean,
    "l1_threshold": _threshold,
    "l2_threshold": _threshold,
    "l3_threshold": _threshold,
    "daily_at": _time,
    "weekly_day": partial(_choice, WEEKDAYS),
    "weekly_at": _time,
    "monthly_day": partial(validate.integer, low=1, high=28),
    "monthly_at": _time,
    "briefing_chars": _count,
    "recall": validate.boolean,
    "recall_notice": validate.boolean,
    "capture": validate.boolean,
    "capture_exclude": validate.names,
    "capture_pause_seconds": partial(validate.integer, low=0, high=86_400),
    "git_history": validate.boolean,
    "semantic_model": validate.name,
    "backups": _count,
    "sync_minutes": partial(validate.integer, low=0, high=10**6),
    "sync_exchanges": validate.boolean,
    "sync_exclude": validate.names,
}
