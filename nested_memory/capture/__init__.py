"""Turn conversations into L1 exchanges. Hooks fill the `inbox`; the worker runs `steps`.

A host's reader reports `events`, `exchanges` groups them, and `recording` stores each once.
"""

from nested_memory.capture.inbox import hand_over

__all__ = ["hand_over"]
