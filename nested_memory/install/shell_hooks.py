"""Our hooks in a host that lists them as Claude Code does, but takes only a line for a shell."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nested_memory.config import Settings
from nested_memory.install import claude_hooks, files, launcher
from nested_memory.install.check import Check
from nested_memory.install.launcher import RUN_SETUP, Launcher
from nested_memory.install.plan import Step
from nested_memory.install.syntaxes import JSON, Syntax
from nested_memory.model import Json


class Event(NamedTuple):
    timeout: int
    """In the host's own unit."""
    matcher: str = ""


class ShellHooks(NamedTuple):
    path: Path
    events: Mapping[str, Event]
    syntax: Syntax = JSON

    def register(self, host: str, settings: Settings) -> Step | None:
        command = launcher.hook(settings)

        def change(document: Json) -> None:
            for name, event in self.events.items():
                hook = claude_hooks.place(document, name, claude_hooks.Event(event.matcher))
                line = command.in_place_of(Launcher.from_hook(hook)).shell()
                hook.update(type="command", command=line)
                hook.setdefault("timeout", event.timeout)

        details = ["they brief, recall and take notes:", command.shell()]
        return files.step(f"Add hooks to {host} in", self.path, change, details, self.syntax)

    def unregister(self, host: str) -> Step | None:
        summary = f"Remove our hooks from {host} in"
        return files.step(summary, self.path, claude_hooks.remove, syntax=self.syntax)

    def check(self, name: str, settings: Settings) -> Check:
        document = files.read(self.path, self.syntax)
        ours = {event: claude_hooks.ours(document, event) for event in self.events}
        if missing := [event for event, hooks in ours.items() if not hooks]:
            return Check(name, "warn", f"none for {', '.join(missing)} in {self.path}", RUN_SETUP)
        entries = (hook for hooks in ours.values() for hook in hooks)
        faults = (Launcher.from_hook(entry).fault(name, settings) for entry in entries)
        return next(filter(None, faults), Check(name, "ok", f"registered in {self.path}"))
