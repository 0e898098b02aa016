"""What an agent is told when a command fails as it has before: what worked then."""

from nested_memory.context import Context
from nested_memory.inject import frame
from nested_memory.inject.audience import Audience, believed, describe
from nested_memory.inject.frame import Section, Telling
from nested_memory.store import commands as command_store
from nested_memory.text.failures import Failure

_LONGEST = 600


def for_failure(ctx: Context, audience: Audience, failure: Failure) -> Telling:
    """Return the failure's lesson, once. That the briefing had it did not prevent the failure."""
    lesson = command_store.lesson(ctx.db, ctx.scope(), failure.key)
    if not (lesson and ctx.settings.recall) or lesson.id in audience.reminded:
        return Telling()
    reason = "a command failed in the same way"
    lines = [describe(ctx, each, _LONGEST, reason) for each in believed(ctx, [lesson])]
    return frame.telling([Section("## This has failed before", lines)])
