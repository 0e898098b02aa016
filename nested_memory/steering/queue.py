"""List what awaits the user's yes or no. An item that no longer applies is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import get_args

from nested_memory.context import Context
from nested_memory.distill.rules import is_same
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.memories import staleness
from nested_memory.model import GLOBAL, Memory, Scope
from nested_memory.search import outdated_by
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.review import Kind, Row
from nested_memory.text.terms import key_terms

MAX_OF_A_KIND = review.MAX_SUGGESTIONS


@dataclass(frozen=True)
class Item:
    id: str
    kind: Kind
    text: str
    """The likely rule, why the memory is outdated, or the shared file's path."""
    memory: Memory | None
    """Of two that disagree, the older or the one that lost."""
    other: Memory | None

    @property
    def draft(self) -> str:
        """Return the text from which an edit starts, which is empty if it cannot be edited."""
        if self.kind in ("rule", "shared"):
            return self.text if self.kind == "rule" else ""
        statements = (each for each in (self.other, self.memory) if each and not each.is_narrative)
        return next((each.content for each in statements), "")


def items(ctx: Context, scope: Scope) -> list[Item]:
    """Return the queue, with what may mislead an agent first."""
    return [
        item for kind in get_args(Kind) for item in islice(of_kind(ctx, kind, scope), MAX_OF_A_KIND)
    ]


def find(ctx: Context, prefix: str) -> Item:
    """Return the open item whose id starts so, in any project."""
    found = [
        item
        for kind in get_args(Kind)
        for row in review.unsettled(ctx.db, kind, None)
        if row.id.startswith(prefix) and (item := _if_it_applies(ctx, row))
    ]
    if not (prefix and found):
        raise NotFound(f"No item {prefix!r} awaits review. It may have been settled meanwhile.")
    if found[1:]:
        raise InvalidInput(f"The id {prefix!r} is ambiguous: several start so. Give more of it.")
    return found[0]


def of_kind(ctx: Context, kind: Kind, scope: Scope) -> Iterator[Item]:
    return filter(None, (_if_it_applies(ctx, row) for row in review.unsettled(ctx.db, kind, scope)))


def _if_it_applies(ctx: Context, row: Row) -> Item | None:
    memory, other = (memory_store.get(ctx.db, each or "") for each in (row.memory_id, row.other_id))
    if row.kind == "conflict" and other and other.superseded_by == row.memory_id:
        memory, other = other, memory  # Sync names the winner first.
    item = Item(row.id, row.kind, row.text, memory, other)
    return item if _applies(ctx, item) else None


def _applies(ctx: Context, item: Item) -> bool:
    memory, other = item.memory, item.other
    if item.kind == "shared":
        return bool(ctx.checkout and Path(item.text).is_relative_to(ctx.checkout.root / ".claude"))
    if memory is None or memory.muted or (other and not other.current):
        return False
    if other and memory.superseded_by == other.id:
        return item.kind in ("conflict", "retired")
    if not memory.current or item.kind == "retired":
        return False
    if item.kind == "conflict":
        return not staleness.awaits_rebuild(ctx.db, memory)
    if item.kind == "pin":
        return memory.pinned and not memory.has_authority
    if item.kind == "global":
        return bool(other) and len({GLOBAL, memory.project, other and other.project}) == 3
    return not (memory.stale or (item.kind == "rule" and _is_known(ctx, memory, item.text)))


def _is_known(ctx: Context, exchange: Memory, rule: str) -> bool:
    """Tell whether a likely rule has become a fact by another way."""
    terms = key_terms(rule)
    made = [each for each in lineage.derived(ctx.db, exchange.id) if not each.guess]
    if any(2 * len(terms & key_terms(each.content)) >= len(terms) for each in made if each.current):
        return True
    said = (replace(exchange, content=rule, project=each) for each in {exchange.project, GLOBAL})
    alike = (found for each in said for found in outdated_by(ctx, each))
    return any(each.layer > 1 and not each.guess and is_same(rule, each.content) for each in alike)
