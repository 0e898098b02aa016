"""Learn from an agent's shell commands: which ones keep failing here, and what works instead."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.hosts.transcripts import Command, Edit, digest
from nested_memory.memories import lifecycle, writing
from nested_memory.model import Memory
from nested_memory.repository import checkout
from nested_memory.store import conversations, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.conversations import Incident
from nested_memory.text import failures, shell
from nested_memory.text.display import one_line
from nested_memory.text.secrets import redact
from nested_memory.text.shell import INSPECTORS, Step

GUESS = 0.1
"""The likeness of the same command with other words, or of another script of the package."""

_SIMILAR = 0.5
_HOUSEKEEPING = INSPECTORS | {"rm", "mv", "cp", "mkdir", "touch", "chmod", "kill", "git"}
_SETTING_UP = ("source", ".", "export", "unset", "eval", "nvm", "fnm", "conda")
_PROBES = frozenset(("--help", "-h", "help", "--version", "version", "install", "which"))
_FORCE = frozenset(
    ("sudo", "--force", "--no-verify", "--hard", "--insecure", "--break-system-packages")
)
"""What overrides a safeguard is never advice."""
_PACKAGE_SCRIPTS = frozenset(("npm", "npx", "pnpm", "yarn", "bun", "bunx"))
_PASSING_ON = ("head", "tail", "tee", "cat", "jq")


class Run(NamedTuple):
    """A step, with what it takes to run it again from the project's root."""

    step: Step
    folder: str
    """From the project's root. It starts with `..` or `/` outside the project."""
    preparation: tuple[Step, ...]
    """The earlier steps of its line that changed the shell's environment."""

    @property
    def setting(self) -> str:
        """Return where and with what it ran. The same command may work elsewhere."""
        return " && ".join([self.folder, *(each.text for each in self.preparation)])

    def line(self, *, with_folder: bool = True) -> str:
        moves = [f"cd {self.folder}"] if with_folder and self.folder != "." else []
        return " && ".join([*moves, *(each.text for each in (*self.preparation, self.step))])


def runs(line: str, folder: str, root: str) -> list[Run]:
    """Return each step of a line that began in `folder`, with its setting."""
    found = []
    preparation: tuple[Step, ...] = ()
    folder, root = folder.replace("\\", "/") or "/", root.replace("\\", "/") or "/"
    for step in shell.steps_of(line):
        found.append(Run(step, posixpath.relpath(f"/{folder}", f"/{root}"), preparation))
        if step.program == "cd" and step.words[1:]:
            folder = posixpath.join(folder, shell.unquoted(step.words[1]))
        elif step.program in _SETTING_UP:
            preparation += (step,)
    return found


def proven(command: Command, found: Sequence[Run]) -> list[Run]:
    """Return the steps that certainly ran as they should. A red test has run."""
    steps = [each.step for each in found]
    if "2>/dev/null" in command.line.replace(" ", "") or any(s.operator == "||" for s in steps):
        return []
    findings = failures.has_findings(command.output)
    if command.status:  # Of several, only the first has certainly run.
        working = [each for each in found if each.step.program not in (*INSPECTORS, *_SETTING_UP)]
        return working[:1] if findings and failures.is_clean(command.output) else []
    if not any(each.operator == "|" for each in steps):
        return list(found)
    is_whole = "2>&1" not in command.line or all(
        following.program in _PASSING_ON
        for step, following in pairwise(steps)
        if step.operator == "|"
    )
    is_sound = command.output.strip() and (findings or failures.is_clean(command.output))
    return list(found) if is_whole and is_sound else []


def _likeness(kind: failures.FailureKind, failed: Step, later: Step) -> float:
    """Return how surely `later` does the job of `failed`, from 0 (it does not) to 1."""
    new_words = set(later.words) - set(failed.words)
    is_aside = later.program in _HOUSEKEEPING and failed.program not in _HOUSEKEEPING
    is_forced = new_words & _FORCE or (later.program == "git" and new_words & {"-f", "-D"})
    if is_aside or is_forced or new_words & _PROBES or later.program in _SETTING_UP:
        return 0
    if kind in ("blocked", "folder"):
        return 0
    if kind == "request" and failures.writes(failed) != failures.writes(later):
        return 0
    ours, theirs = _tokens(failed), _tokens(later)
    shared = 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
    program = re.escape(posixpath.basename(failed.program))
    wrapped = later.program != failed.program and any(
        re.fullmatch(rf"(?:\S*/)?g?{program}[\d.]*", word) for word in later.words
    )
    unwrapped = failed.words[-len(later.words) :] == later.words
    if wrapped or unwrapped or (later.head == failed.head and kind not in ("request", "other")):
        return (1 + shared) / 2
    is_other_job = later.program == failed.program and not _job(failed) & _job(later)
    # Another program on the same files does another job, unless it takes the same other words.
    same_words = {*failed.words[1:]} & {*later.words[1:]}
    has_same_task = later.program == failed.program or not all(map(_may_be_file, same_words))
    if shared >= _SIMILAR and has_same_task and not is_other_job:
        return shared
    is_other_script = kind == "usage" and {failed.program, later.program} <= _PACKAGE_SCRIPTS
    return GUESS if is_other_script or later.head == failed.head else 0


def _may_be_file(word: str) -> bool:
    return shell.is_path(word) or word in (".", "src", "lib", "tests")


def _job(step: Step) -> set[str]:
    """Return the words of a step's subcommand: `test:unit` may do the job of `test`."""
    return set(re.split(r"[:_-]", step.head[-1]))


def _tokens(step: Step) -> set[str]:
    """Return a step's arguments and the parts of its paths, without texts, which outweigh them."""
    short = (shell.unquoted(word) for word in step.words[1:] if " " not in word)
    parts = {part for word in short for part in re.split(r"[/=?:]", word) if part.strip(".")}
    return parts - {"run", "exec"}


# Write what was learned from commands as short lines that make sense alone.


_LONGEST_WORD = 80
_LONGEST_TEXT = 24
_LONGEST_COMMAND = 160
_LONGEST_ERROR = 120


def command_text(line: str, root: str) -> str:
    """Return what may be kept of a command: no secret, no long text, no path of this machine."""
    steps = shell.steps_of(_public(line, root))
    kept = (" ".join(map(_shortened, (*each.variables, *each.words))) for each in steps)
    return one_line(" && ".join(kept), _LONGEST_COMMAND)


def error_text(line: str, root: str, command_line: str = "") -> str:
    """Return what may be kept of an error. It may quote a secret that only its command marks."""
    public = redact(command_line).text
    for value in re.findall(r"""[^\s='"]{4,}""", command_line) if public != command_line else ():
        line = line if value in public else line.replace(value, "…")
    return one_line(_public(line, root), _LONGEST_ERROR)


def _evidence_text(incident: Incident) -> str:
    then = f" Then `{incident.remedy}` worked." if incident.remedy else ""
    return f"`{incident.command}` failed ({incident.error}).{then}"


def _lesson_text(incidents: Sequence[Incident], remedied: Sequence[Incident]) -> str:
    """Return the line for one failure, with the remedy that worked most often if there is one."""
    votes = Counter(made for _, made in {(each.source, _change(each)) for each in remedied})
    best = max(
        remedied or incidents,
        key=lambda each: (votes[_change(each)], each.likeness, -len(each.command)),
    )
    if best.kind == "folder":
        return (
            f"The shell is often left in `{best.folder}/`, where paths from the repository's root "
            f"fail ({best.error}). Return to the root first."
        )
    if best.kind == "blocked":
        head = " ".join(shell.steps_of(best.command)[-1].head)
        return f"`{head}` gets blocked here ({best.error})."
    constant = set.intersection(*(set(each.command.split()) for each in incidents))
    varying = set(best.command.split()) - constant
    wrong, right = (_general(each, varying, best) for each in (best.command, best.remedy))
    remedy = f" What worked: `{right}`." if remedied and right != wrong else ""
    return f"`{wrong}` fails here ({best.error}).{remedy}"


def _change(incident: Incident) -> frozenset[str]:
    """Return the words that a remedy added, apart from the files that it happened to name."""
    added = set(incident.remedy.split()) - set(incident.command.split())
    arguments = {word for step in shell.steps_of(incident.remedy)[-1:] for word in step.words[1:]}
    incidental = set() if incident.kind == "request" else set(filter(shell.is_path, arguments))
    return frozenset(map(failures.shape, added - incidental))


def _general(line: str, varying: Collection[str], incident: Incident) -> str:
    """Leave out the files and numbers of one occasion. A lesson must outlast them."""
    words = line.split()
    for at, word in enumerate(words):
        is_argument = at and words[at - 1] not in ("&&", "cd", "source")
        if incident.kind == "request":
            words[at] = re.sub(r"(?<=/)\d+\b", "<id>", word)
        elif is_argument and word in varying and word not in incident.error:
            is_incidental = shell.is_path(word) or failures.shape(word) == "N"
            words[at] = "…" if is_incidental else word
    return re.sub(r"( …)+", " …", " ".join(words))


def _public(text: str, root: str) -> str:
    text = redact(text).text.encode(errors="replace").decode()
    text = text.replace(f"{root}/", "./") if len(root) > 1 else text
    return re.sub(r"(?<![\w.])/(?:Users|home)/[^/\s]+", "~", text).replace("`", "'")


def _shortened(word: str) -> str:
    if "$(cat" not in word and len(word) <= (
        _LONGEST_TEXT if re.search(r"\s", word) else _LONGEST_WORD
    ):
        return word
    name = re.match(r"[\w-]+=", word)
    return f"{name[0] if name else ''}…"


# Follow each failure to its remedy.


REMEDY_WITHIN = 8
"""How many commands after a failure may still be its remedy."""

_FADING = 0.9
"""Each command in between makes a remedy less sure."""


def learn(ctx: Context, work: Iterable[Command | Edit]) -> None:
    """Take in one agent's commands and edits in order, in the caller's transaction."""
    root_of = cache(_root)
    edited = False
    changed: set[str] = set()
    for event in work:
        if isinstance(event, Edit):
            edited = True
        elif not conversations.any_captured(ctx.db, [event.digest]):
            conversations.mark_captured(ctx.db, [event.digest])
            call = _Call(ctx, event, root_of(event.folder))
            changed |= call.follow_up(edited=edited) | call.note_failure() | call.note_success()
            edited = False
    for key in sorted(changed):
        _review_lesson(ctx, key)


class _Call:
    """One command. Each method returns the keys of the failures of which more is now known."""

    def __init__(self, ctx: Context, command: Command, root: str) -> None:
        self._ctx, self._command, self.root = ctx, command, root
        self._at: datetime = min(command.at or ctx.now(), ctx.now())
        self._runs = runs(command.line, command.folder, root)
        self._failure = failures.find_failure(
            command.line, command.output, command.status, command.folder
        )
        self.proven = [] if self._failure else proven(command, self._runs)

    def note_failure(self) -> set[str]:
        ctx, failure = self._ctx, self._failure
        if not failure or conversations.is_forgotten(ctx.db, ctx.project, failure.key):
            return set()
        run = next(each for each in self._runs if each.step == failure.step)
        if failure.kind == "folder" and run.folder == ".":
            return set()
        if run.folder.startswith("..") and not _fails_anywhere(failure.kind, run):
            return set()  # It is not about this project.
        incident = Incident(
            key=failure.key,
            kind=failure.kind,
            form=_form(failure.form, failure.kind, run),
            source=self._command.source,
            agent=self._command.agent,
            at=self._at,
            folder=error_text(run.folder, self.root),
            command=command_text(run.line(with_folder=False), self.root),
            error=error_text(failure.error, self.root, run.line()),
            chances=REMEDY_WITHIN,
        )
        if not incident.command:  # It was all private.
            return set()
        conversations.add_incident(ctx.db, ctx.project, incident)
        return {failure.key}

    def follow_up(self, *, edited: bool) -> set[str]:
        """Try this command as the remedy for the agent's recent failures."""
        db, changed = self._ctx.db, set()
        for incident in conversations.awaiting_remedy(
            db, self._command.source, self._command.agent
        ):
            # After an edit, an error that we do not know may well have been the code's.
            spoiled = edited and incident.kind == "other"
            better = None if spoiled else self._remedied(incident)
            chances = 0 if spoiled else incident.chances - 1
            conversations.update_incident(db, (better or incident)._replace(chances=chances))
            if better:
                changed.add(incident.key)
        return changed

    def note_success(self) -> set[str]:
        """Close the failures whose very form has now worked."""
        worked = [form for run in self.proven for form in _forms(run)]
        return set(conversations.close_incidents(self._ctx.db, self._ctx.project, worked, self._at))

    def _remedied(self, incident: Incident) -> Incident | None:
        """Return the incident with a step of this command as its remedy, if that is better."""
        failed = shell.steps_of(incident.command)[-1:]
        others = [run for run in self.proven if incident.form not in _forms(run)]
        scored = [
            (_likeness(incident.kind, step, run.step), run) for step in failed for run in others
        ]
        likeness, run = max(scored, key=lambda each: each[0], default=(0, None))
        between = REMEDY_WITHIN - incident.chances
        if not run or failures.is_safeguard(incident.error) or (likeness <= GUESS and between > 2):
            return None
        if (likeness := likeness * _FADING**between) <= incident.likeness:
            return None
        # Only a command that reads the project's files depends on its folder.
        is_placed = not _fails_anywhere(incident.kind, run) and run.step.program not in INSPECTORS
        moved = is_placed and run.folder != incident.folder
        remedy = command_text(run.line(with_folder=moved), self.root)
        if moved and run.folder == ".":
            remedy = f'cd "$(git rev-parse --show-toplevel)" && {remedy}'
        if remedy in ("", incident.command):
            return None
        return incident._replace(remedy=remedy, likeness=likeness)


def _forms(run: Run) -> Sequence[bytes]:
    return [_form(form, kind, run) for kind, form in failures.failure_forms(run.step)]


def _form(form: str, kind: failures.FailureKind, run: Run) -> bytes:
    """Identify a failing form with as much of its setting as can be the cause."""
    return digest(form, (run._replace(folder=".") if _fails_anywhere(kind, run) else run).setting)


def _fails_anywhere(kind: failures.FailureKind, run: Run) -> bool:
    return kind in ("missing", "request", "glob", "blocked") and "/" not in run.step.program


def _root(folder: str) -> str:
    found = checkout.find(folder) if folder and "\0" not in folder else None
    if not found:
        return folder
    # The transcript may reach the checkout through a link.
    return os.path.normpath(
        os.path.join(folder, os.path.relpath(found.root, os.path.realpath(folder)))
    )


# Make a lesson of a failure that recurs, and retire it when the command works again.


CONVERSATIONS = 2
"""In how many a failure must have occurred."""
_WITHOUT_REMEDY = {"environment": 2, "folder": 2, "blocked": 2, "missing": 3}
"""These are worth knowing of even so, after so many conversations."""

_MAX_EVIDENCE = 5
_EVIDENCE_IMPORTANCE = 0.1


def _review_lesson(ctx: Context, key: str) -> None:
    """Bring a failure's lesson into line with its incidents."""
    incidents = conversations.open_incidents(ctx.db, ctx.project, key)
    present = conversations.lesson(ctx.db, (ctx.project,), key)
    if present and not _is_ours(present):
        return
    if present and not incidents:
        lifecycle.retire(ctx.db, present, None)
    remedied = _trusted_remedies(incidents)
    needed = CONVERSATIONS if remedied or not incidents else _WITHOUT_REMEDY.get(incidents[0].kind)
    if not needed or len({each.source for each in incidents}) < needed:
        return
    # Of each conversation, the incident that says the most.
    chosen = {each.source: each for each in sorted(incidents, key=lambda each: each.likeness)}
    shown = sorted(chosen.values(), key=lambda each: (not each.remedy, each.at))[:_MAX_EVIDENCE]
    made = _lesson_memory(ctx, _lesson_text(incidents, remedied), incidents[-1].at, layer=3)
    made = replace(
        made, source=conversations.lesson_source(key), importance=_importance(len(chosen))
    )
    _publish(ctx, made, [_evidence(ctx, each) for each in shown], present)


def _is_ours(lesson: Memory) -> bool:
    """Tell whether a lesson may be rewritten or retired: not once someone edited or pinned it."""
    return lesson.origin == "commands" and not lesson.pinned


def _lesson_memory(ctx: Context, content: str, at: datetime, *, layer: int) -> Memory:
    """Return a lesson or its evidence. Neither is ever offered to a model."""
    return Memory(
        content=content,
        created_at=at,
        layer=layer,
        project=ctx.project,
        importance=_EVIDENCE_IMPORTANCE,
        origin="commands",
        digested_at=ctx.now(),
        digested_by="excluded",
    )


def _publish(ctx: Context, lesson: Memory, evidence: Sequence[str], present: Memory | None) -> None:
    """Store a lesson in place of the present one, or add to that if it says the same."""
    if present and present.content == lesson.content:
        lineage.link(ctx.db, present.id, evidence)
        lifecycle.assign(ctx.db, present, importance=lesson.importance)
        return
    if not present and conversations.was_dismissed(ctx.db, lesson):
        return
    stored = writing.write(ctx.db, lesson, sources=evidence).memory
    if present:
        lifecycle.retire(ctx.db, present, stored)


def _trusted_remedies(incidents: Sequence[Incident]) -> list[Incident]:
    """Return the incidents whose remedy may be told.

    One that is a guess, or that follows an error that we do not know, must have worked twice.
    """
    remedied = [each for each in incidents if each.remedy]
    changes = [(each, _change(each)) for each in remedied]
    votes = Counter(change for _, change in {(each.source, change) for each, change in changes})
    return [
        each
        for each, change in changes
        if votes[change] >= CONVERSATIONS or (each.kind != "other" and each.likeness > GUESS)
    ]


def _importance(conversations: int) -> float:
    return round(0.5 + 0.01 * min(conversations, 19), 2)


def _evidence(ctx: Context, incident: Incident) -> str:
    """Return the id of the note that tells of an incident. It is written when first needed."""
    present = memory_store.get(ctx.db, incident.evidence) if incident.evidence else None
    if present and present.content == _evidence_text(incident):
        return present.id
    note = _lesson_memory(ctx, _evidence_text(incident), incident.at, layer=1)
    stored = writing.write(ctx.db, replace(note, source=incident.source)).memory
    conversations.update_incident(ctx.db, incident._replace(evidence=stored.id))
    return stored.id
