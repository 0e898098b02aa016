"""Turn conversations into L1 notes. Hooks fill the `inbox`; the worker runs `step`."""

from typing import TYPE_CHECKING

from nested_memory.capture.inbox import hand_over

if TYPE_CHECKING:
    from nested_memory.context import Context
    from nested_memory.job import Job
    from nested_memory.providers import Provider

__all__ = ["hand_over", "step"]


def step(ctx: "Context", provider: "Provider", job: "Job") -> bool:
    """Capture the next batch of turns. True while more remain."""
    from nested_memory.capture import steps  # A hook that only enqueues has no time to load it.

    return steps.step(ctx, provider, job)
