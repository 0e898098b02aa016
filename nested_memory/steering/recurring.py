"""Find the rules that several projects have, which could be global."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from nested_memory.context import Context
from nested_memory.distill.rules import is_same
from nested_memory.model import GLOBAL, Memory, Scope
from nested_memory.steering import queue
from nested_memory.store import highlights, review
from nested_memory.text.terms import key_terms

_LONGEST_RULE = 400
_COMPARED = 5
_RULE = re.compile(
    r"^(?:please )?(?:use|run|write|keep|ask|no)\b"
    r"|\b(?:always|never|prefers?|wants?|must|should|avoid|don['\u2019]t|do not|from now on)\b",
    re.IGNORECASE,
)


def propose(ctx: Context, scope: Scope) -> None:
    """Queue each rule in scope that another project has too, once."""
    rules = _Rules(ctx)
    asked = [each.draft for each in queue.of_kind(ctx, "global", None)] + review.kept_local(ctx.db)
    for rule in rules.all:
        if rule.project == GLOBAL or (scope and rule.project not in scope):
            continue
        copies = rules.elsewhere(rule)
        if not copies or any(each.project == GLOBAL for each in copies):
            continue
        if not any(is_same(rule.content, each) for each in asked):
            asked.append(rule.content)
            with ctx.db.transaction():
                review.propose(ctx.db, "global", rule.id, ctx.now(), other_id=copies[0].id)


def copies(ctx: Context, rule: Memory) -> list[Memory]:
    """Return the same rule as the other projects have it."""
    return _Rules(ctx).elsewhere(rule)


class _Rules:
    """The rules among the leading facts and procedures of every project, indexed by term."""

    def __init__(self, ctx: Context) -> None:
        self.all = list(_leading_rules(ctx))
        self._holding: dict[str, list[int]] = defaultdict(list)
        for at, rule in enumerate(self.all):
            for term in key_terms(rule.content):
                self._holding[term].append(at)

    def elsewhere(self, rule: Memory) -> list[Memory]:
        rarest = sorted((self._holding[term] for term in key_terms(rule.content)), key=len)
        votes = Counter(at for holding in rarest[:_COMPARED] for at in holding)
        closest: dict[str, Memory] = {}
        for at, _ in votes.most_common():
            closest.setdefault(self.all[at].project, self.all[at])
        closest.pop(rule.project, None)
        return [each for each in closest.values() if is_same(rule.content, each.content)]


def _leading_rules(ctx: Context) -> Iterator[Memory]:
    found = [*highlights.pinned(ctx.db, None)]
    for layer in (2, 3):
        found += highlights.most_important(ctx.db, None, layer)
    for each in found:
        # What commands taught and what a team shares belong to their repository.
        is_personal = each.origin != "commands" and not (each.from_team or each.is_narrative)
        if is_personal and len(each.content) <= _LONGEST_RULE and _RULE.search(each.content):
            yield each
