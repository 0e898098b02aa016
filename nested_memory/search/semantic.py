"""The optional search by meaning. The worker embeds; if anything fails, search stays lexical."""

import json
from datetime import timedelta

from nested_memory.context import Context
from nested_memory.store import connection, index, review
from nested_memory.store.index import Filter

MIN_COSINE = 0.25
"""Below this, a memory is merely the least distant."""

_NEAREST = 60
_BATCH = 64
_RETRY_AFTER = timedelta(minutes=15)
_FAILURE = "semantic_failure"


def has_work(ctx: Context) -> bool:
    """Return whether any memory waits for its vector. A failed model gets a cooldown first."""
    name = ctx.settings.semantic_model
    if not name:
        # Its warning is still to be withdrawn.
        return connection.get_meta(ctx.db, _FAILURE) is not None
    if _recent_failure(ctx):
        return False
    return index.vectors_model(ctx.db) != name or bool(index.unembedded(ctx.db, 1))


def embed_step(ctx: Context) -> bool:
    """Embed one batch, and say whether more remain. Only this may download the model."""
    if not has_work(ctx):
        return False
    name = ctx.settings.semantic_model
    if not name:
        _clear_failure(ctx)
        return False
    resuming = index.vectors_model(ctx.db) == name
    batch = index.unembedded(ctx.db, _BATCH) if resuming else []
    try:
        from nested_memory.search import embedding

        model = embedding.load(name, download=True)
        embedded = [(memory.seq, model.stored_form(memory.content)) for memory in batch]
    except Exception as error:  # The hub, the tokenizer and the runtime share no narrower class.
        message = _explain(name, error)
        connection.put_meta(ctx.db, _FAILURE, json.dumps([name, ctx.now().timestamp(), message]))
        review.warn(ctx.db, _FAILURE, message)
        return False
    with ctx.db.transaction():
        if not resuming:
            index.start_vectors(ctx.db, name)
        index.put_vectors(ctx.db, embedded)
        _clear_failure(ctx)
    return has_work(ctx)


def diagnose(ctx: Context) -> str | None:
    """Return why the model that the settings name cannot be used, if it cannot."""
    name = ctx.settings.semantic_model
    if not name:
        return None
    try:
        from nested_memory.search import embedding

        embedding.load(name).stored_form("a trial")
    except Exception as error:
        return _recent_failure(ctx) or _explain(name, error)
    return None


def closest(ctx: Context, query: str, within: Filter) -> dict[int, float]:
    """Return the memories nearest in meaning, by `seq`: 1 for the nearest, falling towards 0."""
    name = ctx.settings.semantic_model
    if not name or index.vectors_model(ctx.db) != name:
        return {}
    try:
        from nested_memory.search import embedding

        model = embedding.load(name)
        query = model.legible(query)
        if not any(map(str.isalpha, query)):
            return {}
        nearest = model.nearest(query, index.scan_vectors(ctx.db, within), _NEAREST)
    except Exception:  # `diagnose` tells the user.
        return {}
    least = max(MIN_COSINE, nearest[-1][0]) if len(nearest) == _NEAREST else MIN_COSINE
    return {
        seq: (cosine - least) / (nearest[0][0] - least) for cosine, seq in nearest if cosine > least
    }


def _clear_failure(ctx: Context) -> None:
    connection.drop_meta(ctx.db, _FAILURE)
    review.clear_warning(ctx.db, _FAILURE)


def _recent_failure(ctx: Context) -> str | None:
    name, at, message = json.loads(connection.get_meta(ctx.db, _FAILURE) or '["", 0, ""]')
    recent = at > (ctx.now() - _RETRY_AFTER).timestamp()
    return str(message) if recent and name == ctx.settings.semantic_model else None


def _explain(name: str, error: Exception) -> str:
    if isinstance(error, ImportError):
        return (
            f"Search uses words only: semantic_model is set, but {error.name} is not installed. "
            "Run './install.sh --semantic' in your clone, or reinstall with the extra 'semantic'."
        )
    cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return f"Search uses words only: cannot load {name}: {cause}. Check the setting semantic_model."
