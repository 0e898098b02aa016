"""Distillation: turn what is pending in one layer into memories of the next.

One step is one batch: `batching` picks it, `asking` makes the metered call, `verification` judges
the reply, and `applying` stores what passed, with `conflicts` deciding what is now history.
"""

from nested_memory.distill.asking import ask
from nested_memory.distill.batch import Batch
from nested_memory.distill.batching import estimate_conversation_tokens, estimate_tokens
from nested_memory.distill.steps import conversation_step, has_work, step
from nested_memory.distill.verification import Item, Verdict, check

__all__ = [
    "Batch",
    "Item",
    "Verdict",
    "ask",
    "check",
    "conversation_step",
    "estimate_conversation_tokens",
    "estimate_tokens",
    "has_work",
    "step",
]
