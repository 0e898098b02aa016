"""Automatic recall: the memories that a prompt is plainly about, or none."""

from collections.abc import Collection

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import clues, ranking, text
from nested_memory.search.query import Query


def relevant(ctx: Context, prompt: str, *, exclude: Collection[str], limit: int) -> list[Memory]:
    prompt = prompt[:2000]
    wanted = set(clues.emphasis(prompt))
    hits = ranking.search(ctx, Query(prompt, ctx.scope(), limit=20)).hits
    return [
        hit.memory
        for hit in hits
        if hit.memory.id not in exclude
        and not hit.memory.stale
        and len(wanted & set(text.terms(hit.memory.content))) >= min(2, len(wanted))
    ][:limit]
