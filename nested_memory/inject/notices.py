"""What the user, and not the agent, is told when a conversation starts."""

from nested_memory.context import Context
from nested_memory.inject import briefing
from nested_memory.store import counts, told
from nested_memory.store.connection import Database

_WITH_A_MODEL = (
    "With no model, only what you state as a rule becomes a fact. A model also learns your "
    "corrections and decisions from each conversation. To use your Claude subscription for that, "
    "run `nmem setup --provider claude-cli`. This is said only once."
)


def at_start(ctx: Context, state: Database) -> list[str]:
    return [*briefing.warnings(ctx), *_what_a_model_adds(ctx, state)]


def _what_a_model_adds(ctx: Context, state: Database) -> list[str]:
    """Say it once, when there is something to distill and the user has not chosen to be offline."""
    undecided = ctx.settings.provider == "auto" and counts.current(ctx.db, ctx.scope())[1]
    if not (undecided and told.first_time(state, "model")):
        return []
    from nested_memory import providers

    return [_WITH_A_MODEL] if providers.provider_name(ctx.settings) == "offline" else []
