"""Learn from an agent's shell commands: which ones fail here, and what works instead."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache

from nested_memory import checkout
from nested_memory.capture import command_lessons, command_remedies, command_routines
from nested_memory.capture import command_wording as wording
from nested_memory.capture.command_remedies import Run
from nested_memory.capture.events import Command, Edit, digest
from nested_memory.context import Context
from nested_memory.store import captured
from nested_memory.store import commands as command_store
from nested_memory.store.commands import Incident
from nested_memory.text import failures, shell
from nested_memory.text.shell import INSPECTORS

REMEDY_WITHIN = 8
"""How many commands after a failure may still be its remedy."""

_FADING = 0.9
"""Each command in between makes a remedy less sure."""


def learn(ctx: Context, work: Iterable[Command | Edit]) -> None:
    """Take in one agent's commands and edits in order, in the caller's transaction."""
    root_of = cache(_root)
    edited = False
    changed: set[str] = set()
    routines = False
    for event in work:
        if isinstance(event, Edit):
            edited = True
        elif not captured.any_known(ctx.db, [event.digest]):
            captured.add(ctx.db, [event.digest])
            call = _Call(ctx, event, root_of(event.folder))
            changed |= call.follow_up(edited=edited) | call.note_failure() | call.note_success()
            routines |= command_routines.note(ctx, event, call.proven, call.root)
            edited = False
    for key in sorted(changed):
        command_lessons.review(ctx, key)
    if routines:
        command_routines.review(ctx)


class _Call:
    """One command. Each method returns the keys of the failures of which more is now known."""

    def __init__(self, ctx: Context, command: Command, root: str) -> None:
        self._ctx, self._command, self.root = ctx, command, root
        self._at: datetime = min(command.at or ctx.now(), ctx.now())
        self._runs = command_remedies.runs(command.line, command.folder, root)
        self._failure = failures.find(command.line, command.output, failed=command.failed)
        self.proven = [] if self._failure else command_remedies.proven(command, self._runs)

    def note_failure(self) -> set[str]:
        ctx, failure = self._ctx, self._failure
        if not failure or command_store.is_forgotten(ctx.db, ctx.project, failure.key):
            return set()
        run = next(each for each in self._runs if each.step == failure.step)
        if run.folder.startswith("..") and not _fails_anywhere(failure.kind, run):
            return set()  # It is not about this project.
        incident = Incident(
            key=failure.key,
            kind=failure.kind,
            form=_form(failure.form, failure.kind, run),
            source=self._command.source,
            agent=self._command.agent,
            at=self._at,
            folder=wording.error(run.folder, self.root),
            command=wording.command(run.line(with_folder=False), self.root),
            error=wording.error(failure.error, self.root, run.line()),
            chances=REMEDY_WITHIN,
        )
        if not incident.command:  # It was all private.
            return set()
        command_store.add(ctx.db, ctx.project, incident)
        if failure.kind in ("missing", "usage"):
            command_store.drop_routine(ctx.db, ctx.project, incident.command)
        return {failure.key}

    def follow_up(self, *, edited: bool) -> set[str]:
        """Try this command as the remedy for the agent's recent failures."""
        db, changed = self._ctx.db, set()
        for incident in command_store.awaiting_remedy(
            db, self._command.source, self._command.agent
        ):
            # After an edit, an error that we do not know may well have been the code's.
            spoiled = edited and incident.kind == "other"
            better = None if spoiled else self._remedied(incident)
            chances = 0 if spoiled else incident.chances - 1
            command_store.update(db, replace(better or incident, chances=chances))
            if better:
                changed.add(incident.key)
        return changed

    def note_success(self) -> set[str]:
        """Close the failures whose very form has now worked."""
        worked = [form for run in self.proven for form in _forms(run)]
        return set(command_store.close(self._ctx.db, self._ctx.project, worked, self._at))

    def _remedied(self, incident: Incident) -> Incident | None:
        """Return the incident with a step of this command as its remedy, if that is better."""
        failed = shell.steps(incident.command)[-1:]
        others = [run for run in self.proven if incident.form not in _forms(run)]
        scored = [
            (command_remedies.likeness(incident.kind, step, run.step), run)
            for step in failed
            for run in others
        ]
        likeness, run = max(scored, key=lambda each: each[0], default=(0, None))
        between = REMEDY_WITHIN - incident.chances
        if not run or (likeness <= command_remedies.GUESS and between > 2):
            return None
        if (likeness := likeness * _FADING**between) <= incident.likeness:
            return None
        # Only a command that reads the project's files depends on its folder.
        is_placed = not _fails_anywhere(incident.kind, run) and run.step.program not in INSPECTORS
        moved = is_placed and run.folder != incident.folder
        remedy = wording.command(run.line(with_folder=moved), self.root)
        if moved and run.folder == ".":
            remedy = f'cd "$(git rev-parse --show-toplevel)" && {remedy}'
        if remedy in ("", incident.command):
            return None
        return replace(incident, remedy=remedy, likeness=likeness)


def _forms(run: Run) -> Sequence[bytes]:
    return [_form(form, kind, run) for kind, form in failures.forms(run.step)]


def _form(form: str, kind: failures.Kind, run: Run) -> bytes:
    """Identify a failing form with as much of its setting as can be the cause."""
    return digest(form, (run._replace(folder=".") if _fails_anywhere(kind, run) else run).setting)


def _fails_anywhere(kind: failures.Kind, run: Run) -> bool:
    return kind in ("missing", "request", "glob") and "/" not in run.step.program


def _root(folder: str) -> str:
    found = checkout.find(folder) if folder and "\0" not in folder else None
    if not found:
        return folder
    # The transcript may reach the checkout through a link.
    return os.path.normpath(
        os.path.join(folder, os.path.relpath(found.root, os.path.realpath(folder)))
    )
