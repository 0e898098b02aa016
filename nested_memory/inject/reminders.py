"""Remind an agent of a rule when it is about to run the command at which that is due.

The call is held once, and its retry passes. We never allow, rewrite or forbid a call: agents go
round a hard block, and users have often just approved what it would stop.
"""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache

from nested_memory.context import Context
from nested_memory.hosts.base import TAG, ToolUse
from nested_memory.inject import selection
from nested_memory.inject.selection import Injection
from nested_memory.memories.visibility import visible
from nested_memory.model import GLOBAL, Memory
from nested_memory.repository import checkout
from nested_memory.store import told
from nested_memory.store.connection import Database
from nested_memory.text import shell
from nested_memory.text.shell import Step

_PROSE = (".md", ".mdx", ".rst")
"""A change to such a file does not call for the checks again."""
_GIT_EDITS = ("rm", "apply", "cherry-pick", "revert")
_LONGEST_RULE = 600


def named_in(line: str, rules: Sequence[Memory]) -> list[Memory]:
    """Return the rules that are due at a step of the line. Most lines have none."""
    steps = shell.steps_of(line) if rules else ()
    return [rule for rule in rules if any(_is_due_at(rule, step) for step in steps)]


def hold(
    ctx: Context, state: Database, event: told.Event, use: ToolUse, rules: Sequence[Memory]
) -> Injection:
    """Return the reason for holding a call, which is empty if the call may run."""
    scope = ctx.scope()
    ours = visible(ctx, (each for each in rules if scope is None or each.project in scope))
    due = []
    for rule in (each for each in ours if selection.is_instruction(ctx, each)):
        is_met = _is_met(ctx, rule, use, told.runs(state, event.conversation))
        last = told.last_hold(state, event, rule.id)
        if last == "held" and is_met is not None:
            told.pass_hold(state, event, rule.id, followed=is_met)
        elif is_met is False and (last is None or (last == "over" and rule.unless_ran)):
            told.add_hold(state, event, rule.id)
            due.append(rule)
    lines = [selection.describe(ctx, e, _LONGEST_RULE, "it is due at this command") for e in due]
    missing = dict.fromkeys(" or ".join(f"`{e}`" for e in rule.unless_ran) for rule in due)
    rows = [
        f"{TAG} held this call once, to remind you of what the user asked for:",
        *(each.text for each in lines),
        *(
            selection.inert(f"Not run since the last edit: {e}.", _LONGEST_RULE)
            for e in missing
            if e
        ),
        "Follow it where it applies. If you then send this call again, it will run.",
    ]
    return Injection("\n".join(rows), tuple(lines)) if due else Injection()


def note(
    ctx: Context, state: Database, event: told.Event, use: ToolUse, rules: Sequence[Memory]
) -> None:
    """Keep track of what a call has edited, and of the commands in it that satisfy a rule."""
    conversation = event.conversation
    if any(_counts_as_edit(ctx, use.folder, each) for each in use.changed):
        told.note_edit(state, conversation)
    elif any(each.endswith(_PROSE) for each in use.changed):
        told.note_run(state, conversation, told.EDITED_PROSE)
    for step, folder in shell.placed_steps(use.command, use.folder):
        if _edits(ctx, step, folder, use):
            told.note_edit(state, conversation)
        for rule in (each for each in rules if not _is_about_form(each)):
            for command in _satisfied_by(rule, step):
                if _applies(ctx, rule, use, folder):
                    told.note_run(state, conversation, command)
                if _has_run(rule, told.runs(state, conversation)):
                    told.pass_hold(state, event, rule.id, followed=True)


def _is_met(ctx: Context, rule: Memory, use: ToolUse, ran: set[str]) -> bool | None:
    """Tell whether the rule is satisfied when its command comes, or None if that never does."""
    for step, folder in shell.placed_steps(use.command, use.folder):
        ran = {told.EDITED} if _edits(ctx, step, folder, use) else ran
        ran = ran.union(_satisfied_by(rule, step))
        if _is_due_at(rule, step) and _applies(ctx, rule, use, folder):
            is_check = bool(rule.unless_ran) and not _is_about_form(rule)
            only_prose = told.EDITED_PROSE in ran and told.EDITED not in ran
            return _has_run(rule, ran) or (is_check and only_prose and "commit" in step.head)
    return None


def _has_run(rule: Memory, ran: set[str]) -> bool:
    return any({step.text for step in _parsed(each)} <= ran for each in rule.unless_ran)


def _applies(ctx: Context, rule: Memory, use: ToolUse, folder: str) -> bool:
    return rule.project == GLOBAL or _is_in_project(ctx, use.folder, folder)


def _is_about_form(rule: Memory) -> bool:
    """Tell whether it asks for a form of its own command, which each call must have by itself."""
    heads = {step.head for each in rule.before for step in _parsed(each)}
    return any(step.head in heads for each in rule.unless_ran for step in _parsed(each))


def _is_due_at(rule: Memory, step: Step) -> bool:
    return any(shell.is_run_by(e, step) for each in rule.before for e in _parsed(each)[-1:])


def _satisfied_by(rule: Memory, step: Step) -> Iterator[str]:
    wanted = (command for each in rule.unless_ran for command in _parsed(each))
    return (each.text for each in wanted if shell.is_run_by(each, step))


@lru_cache(maxsize=1_000)
def _parsed(command: str) -> list[Step]:
    """Return the steps of a rule's command. Of `lint && test`, both must run."""
    return [each for each in shell.steps_of(command) if each.program != "cd"]


def _edits(ctx: Context, step: Step, folder: str, use: ToolUse) -> bool:
    """Tell whether a step changes the project's code. A program's saved output is no code."""
    if step.program == "git" and (step.head[-1] in _GIT_EDITS or "pop" in step.words[2:3]):
        return _is_in_project(ctx, use.folder, folder)
    writer = step if step.program in shell.INSPECTORS else step._replace(targets=())
    return any(_counts_as_edit(ctx, folder, e) for e in shell.changed_by(writer, use.command))


def _counts_as_edit(ctx: Context, folder: str, name: str) -> bool:
    path = os.path.join(folder, name)
    is_code = not path.endswith((*_PROSE, ".log")) and "/.git/" not in path
    return is_code and _is_in_project(ctx, folder, os.path.dirname(path))


def _is_in_project(ctx: Context, start: str, folder: str) -> bool:
    """Tell whether a folder is in any worktree of the project. One that is not known is not."""
    if "$" in folder:
        return "--show-toplevel" in folder or "_PROJECT_DIR" in folder
    if not ctx.checkout:
        return f"{folder}/".startswith(f"{start}/")
    found = checkout.find(folder)
    return bool(found and found.common == ctx.checkout.common)
