"""Who is acting: the user, an agent, or the worker's model.

Only the user's own act gives a memory authority or lends a credential. An agent that runs `nmem`
in its shell is still the agent, and its host says so in the environment.
"""

import os
from typing import Literal

from nested_memory.errors import InvalidInput

Actor = Literal["user", "agent", "model"]

_AGENT_VARIABLES = (
    "AI_AGENT",
    "CLAUDECODE",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCLAW_SHELL",
    "OPENCODE",
)


def in_shell() -> Actor:
    """Return who started this process from a shell."""
    return "agent" if any(map(os.environ.get, _AGENT_VARIABLES)) else "user"


def require_user(actor: Actor, act: str) -> None:
    """Raise unless the user is acting. `act` completes "Only the user can …"."""
    if actor != "user":
        raise InvalidInput(
            f"Only the user can {act}, and this came from an agent. "
            "They can do it in `nmem ui`, or with `nmem` in a terminal of their own."
        )
