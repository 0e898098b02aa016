"""What the user, and not the agent, is told."""

import os
from collections.abc import Sequence

from nested_memory.context import Context
from nested_memory.inject.frame import Line
from nested_memory.model import USER_LABEL
from nested_memory.store import counts, told
from nested_memory.store.connection import Database
from nested_memory.text.display import one_line

_QUOTED_CHARS = 60
_WITH_A_MODEL = (
    "With no model, only what you state as a rule becomes a fact. A model also learns your "
    "corrections and decisions from each conversation. To use your Claude subscription for that, "
    "run `nmem setup --provider claude-cli`. This is said only once."
)


def at_start(ctx: Context, state: Database) -> list[str]:
    from nested_memory.inject import briefing  # A recall need not load it.

    return [*briefing.warnings(ctx), *(_unsaved_key(ctx, state) or _what_a_model_adds(ctx, state))]


def recalled(lines: Sequence[Line]) -> str:
    """Return the one line that reports a recall."""
    first = lines[0].memory
    what = "an earlier conversation: " if first.is_exchange else ""
    words = one_line(first.content.removeprefix(USER_LABEL), _QUOTED_CHARS)
    more = f" and {len(lines) - 1} more" if lines[1:] else ""
    return f'Recalled {what}"{words}"{more}. See: nmem why'


def _unsaved_key(ctx: Context, state: Database) -> list[str]:
    """Say once how to save a key that the hook has inherited."""
    if not any(name.startswith(("ANTHROPIC_", "CLAUDE_CODE_OAUTH")) for name in os.environ):
        return []  # The providers need not be loaded.
    from nested_memory.providers import registry

    notice = registry.unsaved_key_notice(ctx.settings)
    return [f"{notice} This is said only once."] if notice and told.first_time(state, "key") else []


def _what_a_model_adds(ctx: Context, state: Database) -> list[str]:
    """Say it once, when there is something to distill and the user has not chosen to be offline."""
    undecided = ctx.settings.provider == "auto" and counts.current(ctx.db, ctx.scope())[1]
    if not (undecided and told.first_time(state, "model")):
        return []
    from nested_memory import providers

    return [_WITH_A_MODEL] if providers.provider_name(ctx.settings) == "offline" else []
