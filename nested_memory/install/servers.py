"""Our entry among a host's MCP servers, which all hosts spell alike."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from nested_memory.config import Settings
from nested_memory.install import files, launcher
from nested_memory.install.check import Check
from nested_memory.install.launcher import Launcher
from nested_memory.install.plan import Step
from nested_memory.install.syntaxes import JSON, Syntax
from nested_memory.model import Json

NAME = "nested-memory"

_ALLOWED = "add search list get update compress compress_status stats entities"
ALLOWED_TOOLS = [f"memory_{tool}" for tool in _ALLOWED.split()]
"""Every tool but forget, which cannot be undone."""


class ServerList(NamedTuple):
    """Where a host lists its servers."""

    path: Path
    syntax: Syntax = JSON
    key: str = "mcpServers"

    def register(self, host: str, settings: Settings, **extras: object) -> Step | None:
        server = launcher.nmem(settings, "serve")

        def change(document: Json) -> None:
            entry = files.member(files.member(document, self.key, dict), NAME, dict)
            entry.update(asdict(server.in_place_of(Launcher.from_json(entry))), **extras)

        # An entry that leads to another machine is the user's choice, and none of our business.
        if self.is_remote():
            return None
        summary = f"Add the MCP server to {host} in"
        return files.step(summary, self.path, change, [server.shell()], self.syntax)

    def unregister(self, host: str) -> Step | None:
        def change(document: Json) -> None:
            servers = files.lookup(document, self.key)
            if servers.pop(NAME, None) is not None and not servers:
                del document[self.key]

        if self.is_remote():
            return None
        summary = f"Remove the MCP server from {host} in"
        return files.step(summary, self.path, change, syntax=self.syntax)

    def registered(self) -> Launcher | None:
        entry = self.entry()
        return Launcher.from_json(entry) if "command" in entry else None

    def check(self, name: str, settings: Settings) -> Check:
        if self.is_remote():
            return Check(name, "ok", f"registered over HTTP in {self.path}")
        server = self.registered()
        if not server:
            return Check(name, "warn", f"not registered in {self.path}", launcher.RUN_SETUP)
        return server.fault(name, settings) or Check(name, "ok", f"registered in {self.path}")

    def is_remote(self) -> bool:
        return bool({"url", "httpUrl"} & self.entry().keys())

    def entry(self) -> Json:
        return files.lookup(files.read(self.path, self.syntax), self.key, NAME)
