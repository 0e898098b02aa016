"""Notice when a line that was committed to an instruction file may overturn an older rule."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from nested_memory.context import Context
from nested_memory.memories import writing
from nested_memory.model import INSTRUCTIONS_SOURCE, Memory
from nested_memory.repository import git
from nested_memory.repository.checkout import Checkout
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.text.comparing import compare, may_take_back, shares_rare_word
from nested_memory.text.display import sentences

_FILES = ("CLAUDE.md", "AGENTS.md", "GEMINI.md")
_LONGEST_LINE = 300
_MOST_LINES = 20
_BLAME = r"(?m)^committer-time (\d+)\n(?:[^\t].*\n)*\t(.*)"
_WRAPPED = r"[a-z]|\s++(?![-*+] |\d+[.)] )\S"
"""How a line starts if it goes on from the last: in lower case, or indented and with no bullet."""


def check(ctx: Context, checkout: Checkout) -> None:
    """Store the lines on an older rule's subject, for a model to compare with it.

    Where the words alone suggest a conflict, review asks, since there may be no model.
    """
    rules = [*memory_store.rules(ctx.db, ctx.scope()), *memory_store.pinned(ctx.db, ctx.scope())]
    for name in _FILES if rules else ():
        path = checkout.root / name
        older = dict(_on_older_rules(checkout, name, rules)) if path.is_file() else {}
        writing.follow_file(
            ctx, path, INSTRUCTIONS_SOURCE + name, map(writing.Passage, list(older)[:_MOST_LINES])
        )
        with ctx.db.transaction():
            for each in lineage.followed_passages(ctx.db, str(path)).values():
                if line := memory_store.get(ctx.db, each):
                    _ask(ctx, line, older.get(line.content, []))


def _on_older_rules(
    checkout: Checkout, name: str, rules: list[Memory]
) -> Iterator[tuple[str, list[Memory]]]:
    with suppress(git.GitError):  # The file is not committed.
        blame = git.ask(checkout, "blame", "--line-porcelain", "--no-textconv", "HEAD", "--", name)
        for seconds, line in _unwrapped(blame):
            older = [
                rule
                for rule in rules
                if (rule.created_at - timedelta(seconds=1)).timestamp() <= seconds
                if shares_rare_word(line, rule.content) and compare(line, rule.content) != "same"
            ]
            if older and len(line) <= _LONGEST_LINE and not line.startswith("#"):
                yield line, older


def _unwrapped(blame: str) -> Iterator[tuple[int, str]]:
    """Yield each line, whole if it was wrapped, with the time of its last change."""
    items: list[list[tuple[int, str]]] = []
    for seconds, line in re.findall(_BLAME, blame):
        if not (items and items[-1][-1][1] and re.match(_WRAPPED, line)):
            items.append([])
        items[-1].append((int(seconds), line.strip()))
    for item in items:
        text = " ".join(line for _, line in item).lstrip("-* ")
        for part in sentences(text) if len(text) > _LONGEST_LINE else [text]:
            yield max(item)[0], part


def _ask(ctx: Context, line: Memory, rules: list[Memory]) -> None:
    for rule in rules:
        if (
            may_take_back(line.content, rule.content)
            or compare(line.content, rule.content) == "differs"
        ):
            review.propose(ctx.db, "conflict", rule.id, ctx.now(), other_id=line.id)
