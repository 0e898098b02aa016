"""Our entry under `mcpServers`, which Claude Code and Claude Desktop spell alike."""

from dataclasses import asdict
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.install import files, launcher
from nested_memory.install.check import Check
from nested_memory.install.launcher import Launcher
from nested_memory.install.plan import Step
from nested_memory.model import Json

NAME = "nested-memory"
_SERVERS = "mcpServers"


def register(host: str, path: Path, settings: Settings, **extras: object) -> Step | None:
    server = launcher.nmem(settings, "serve")

    def change(document: Json) -> None:
        entry = files.member(files.member(document, _SERVERS, dict), NAME, dict)
        entry.update(extras, **asdict(server.in_place_of(Launcher.from_json(entry))))

    # An entry that leads to another machine is the user's choice, and none of our business.
    if is_remote(path):
        return None
    return files.json_step(f"Add the MCP server to {host} in", path, change, [server.shell()])


def unregister(host: str, path: Path) -> Step | None:
    def change(document: Json) -> None:
        servers = files.lookup(document, _SERVERS)
        if servers.pop(NAME, None) is not None and not servers:
            del document[_SERVERS]

    if is_remote(path):
        return None
    return files.json_step(f"Remove the MCP server from {host} in", path, change)


def registered(path: Path) -> Launcher | None:
    entry = _entry(path)
    return Launcher.from_json(entry) if "command" in entry else None


def check(name: str, path: Path, settings: Settings) -> Check:
    if is_remote(path):
        return Check(name, "ok", f"registered over HTTP in {path}")
    server = registered(path)
    if not server:
        return Check(name, "warn", f"not registered in {path}", launcher.RUN_SETUP)
    return server.fault(name, settings) or Check(name, "ok", f"registered in {path}")


def is_remote(path: Path) -> bool:
    return "url" in _entry(path)


def _entry(path: Path) -> Json:
    return files.lookup(files.read_json(path), _SERVERS, NAME)
