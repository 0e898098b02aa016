"""Judge whether a later command shows what works in place of one that failed."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from nested_memory.capture.events import Command
from nested_memory.text import failures, shell
from nested_memory.text.shell import INSPECTORS, Step

GUESS = 0.1
"""The likeness of a command that has nothing in common with the failed one, but came next."""

_SIMILAR = 0.5
_HOUSEKEEPING = INSPECTORS | {"rm", "mv", "cp", "mkdir", "touch", "chmod", "kill", "git"}
_SETTING_UP = ("source", ".", "export", "unset", "eval", "nvm", "fnm", "conda")
_PROBES = frozenset(("--help", "-h", "help", "--version", "version", "install", "which"))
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
    for step in shell.steps(line):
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
    if command.failed:  # Of several, there is no telling which one ran.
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


def likeness(kind: failures.Kind, failed: Step, later: Step) -> float:
    """Return how surely `later` does the job of `failed`, from 0 (it does not) to 1."""
    new_words = set(later.words) - set(failed.words)
    is_aside = later.program in _HOUSEKEEPING and failed.program not in _HOUSEKEEPING
    if is_aside or new_words & _PROBES or later.program in _SETTING_UP:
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
    if shared >= _SIMILAR and not is_other_job:
        return shared
    return 0 if later.program in _HOUSEKEEPING else GUESS


def _job(step: Step) -> set[str]:
    """Return the words of a step's subcommand: `test:unit` may do the job of `test`."""
    return set(re.split(r"[:_-]", step.head[-1]))


def _tokens(step: Step) -> set[str]:
    """Return a step's arguments and the parts of its paths, without texts, which outweigh them."""
    short = (shell.unquoted(word) for word in step.words[1:] if " " not in word)
    parts = {part for word in short for part in re.split(r"[/=?:]", word) if part.strip(".")}
    return parts - {"run", "exec"}
