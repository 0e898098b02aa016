"""The JSON that the API returns. A field that was released keeps its name and meaning."""

from datetime import datetime

from nested_memory import validate
from nested_memory.context import Context
from nested_memory.memories.forgetting import Forgotten
from nested_memory.memories.writing import Written
from nested_memory.model import GLOBAL, TOP_LAYER, Json, Memory, Scope, iso
from nested_memory.project import GLOBAL_NAME
from nested_memory.providers import provider_name
from nested_memory.search import Hit, Results
from nested_memory.store import counts, entities, lineage, usage
from nested_memory.store import memories as memory_store
from nested_memory.store import warnings as warning_store
from nested_memory.store.connection import Database, to_db_time
from nested_memory.transfer import backups

_SIMILAR_CHARACTERS = 300


def added(written: Written, similar: list[Memory]) -> Json:
    memory = written.memory
    return {"id": memory.id, "layer": memory.layer, "project": memory.project or None} | _filled(
        redacted=list(written.redacted),
        similar=[shortened(each.to_json(), _SIMILAR_CHARACTERS) for each in similar],
    )


def updated(written: Written) -> Json:
    return written.memory.to_json() | _filled(redacted=list(written.redacted))


def found(results: Results, *, explain: bool) -> Json:
    reply: Json = {
        "results": [_explained(hit) if explain else hit.memory.to_json() for hit in results.hits]
    }
    if results.elsewhere:
        reply["other_projects"] = [name or GLOBAL_NAME for name in results.elsewhere]
        reply["hint"] = "Nothing matches in this project, but another has a match. Try project all."
    return reply


def page(memories: list[Memory], limit: int) -> Json:
    """The first `limit` of `memories`, with a cursor if there are more."""
    cursor = None
    if len(memories) > limit:
        created_at, seq = memory_store.position(memories[limit - 1])
        cursor = f"{to_db_time(created_at)}~{seq}"
    return {"results": [each.to_json() for each in memories[:limit]], "next_cursor": cursor}


def read_cursor(value: object, field: str) -> memory_store.Position:
    created_at, _, seq = str(value).partition("~")
    try:
        return datetime.fromisoformat(created_at), validate.integer(seq, field, 0, 2**53)
    except ValueError:
        raise validate.error(field, "the next_cursor of an earlier page", value) from None


def detail(db: Database, memory: Memory) -> Json:
    return {
        **memory.to_json(),
        **_filled(
            digested_at=memory.digested_at and iso(memory.digested_at),
            entities=[entity._asdict() for entity in entities.of(db, memory.seq)],
        ),
        "sources": [each.to_json() for each in lineage.sources(db, memory.id)],
        "derived": [each.to_json() for each in lineage.derived(db, memory.id)],
        "history": [each.to_json() for each in lineage.versions(db, memory)],
    }


def forgotten(ctx: Context, result: Forgotten) -> Json:
    notes = []
    if result.kept:
        notes.append("Its sources and earlier versions are kept. Forget those that say the same.")
    if not result.scrubbed:
        notes.append(
            "The text may linger in the file or its WAL. `nmem doctor --repair` clears it."
        )
    if backups.existing(ctx.settings):
        notes.append("Backups may still hold the text. `nmem forget --clear-backups` deletes them.")
    return {"forgotten": [each.id for each in result.memories]} | _filled(
        kept=[each.id for each in result.kept], hint=" ".join(notes)
    )


def enqueued(report: Json) -> Json:
    return {"job_id": report["job_id"], "status": report["status"]} | _filled(
        hint=report.get("hint")
    )


def stats(ctx: Context, scope: Scope, worker: Json) -> Json:
    pending = counts.pending(ctx.db, scope)
    below_top = range(1, TOP_LAYER)
    return {
        "project": None if ctx.project == GLOBAL else ctx.project,
        "layers": {str(layer): n for layer, n in counts.current(ctx.db, scope).items()},
        "pending": {str(layer): pending[layer] for layer in below_top},
        "thresholds": {str(layer): ctx.settings.threshold(layer) for layer in below_top},
        "worker": worker,
        # A service has an environment of its own, so the worker knows best.
        "provider": worker.get("provider") or provider_name(ctx.settings),
        "tokens": {
            "today": usage.spent(ctx.db, ctx.today()),
            "daily_budget": ctx.settings.daily_tokens,
        },
        "warnings": warning_store.messages(ctx.db, ctx.scope()),
    }


def shortened(memory: Json, characters: int) -> Json:
    """A memory whose content is cut to length, and marked if so."""
    if len(memory["content"]) <= characters:
        return memory
    return memory | {"content": memory["content"][:characters] + "…", "truncated": True}


def _explained(hit: Hit) -> Json:
    reasons = {name: round(share, 3) for name, share in hit.reasons.items()}
    return hit.memory.to_json() | {"score": round(hit.score, 3), "explain": reasons}


def _filled(**values: object) -> Json:
    return {name: value for name, value in values.items() if value}
