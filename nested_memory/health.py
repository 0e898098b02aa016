"""What the user should be told about the state of their memory. The briefing hook calls this."""

from nested_memory.context import Context
from nested_memory.store import warnings as stored


def warnings(ctx: Context) -> list[str]:
    return stored.messages(ctx.db, ctx.scope())
