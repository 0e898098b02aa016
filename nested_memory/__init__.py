"""Long-term memory for Claude Code that compresses itself.

    from nested_memory import NestedMemory

    with NestedMemory("notes.db") as memory:
        memory.add("We chose SQLite over Postgres", layer=2)
        print(memory.search("why sqlite?")["results"][0]["content"])

The names in `__all__` are the public API. Every other module may change in any release.
"""

import os
from typing import TYPE_CHECKING

from nested_memory.errors import InvalidInput, NestedMemoryError, NotFound

if TYPE_CHECKING:
    from nested_memory.api import NestedMemory
    from nested_memory.api.types import (
        AddReply,
        CompressReply,
        ConversationsReply,
        DecideReply,
        EntitiesReply,
        ForgetPreview,
        ForgetReply,
        GetReply,
        ImportGitReply,
        JobsReply,
        JournalReply,
        LastMonthReply,
        ListReply,
        MemoryJson,
        MoveReply,
        ProjectsReply,
        RenameProjectReply,
        ReviewReply,
        RulesReply,
        SearchReply,
        SharedReply,
        ShareReply,
        StatsReply,
        StatusReply,
        SyncPreview,
        SyncReply,
        UndoReply,
        UpdateReply,
        WhyReply,
    )

__version__ = "2.0.0"
__all__ = [
    "AddReply",
    "CompressReply",
    "ConversationsReply",
    "DecideReply",
    "EntitiesReply",
    "ForgetPreview",
    "ForgetReply",
    "GetReply",
    "ImportGitReply",
    "InvalidInput",
    "JobsReply",
    "JournalReply",
    "LastMonthReply",
    "ListReply",
    "MemoryJson",
    "MoveReply",
    "NestedMemory",
    "NestedMemoryError",
    "NotFound",
    "ProjectsReply",
    "RenameProjectReply",
    "ReviewReply",
    "RulesReply",
    "SearchReply",
    "ShareReply",
    "SharedReply",
    "StatsReply",
    "StatusReply",
    "SyncPreview",
    "SyncReply",
    "UndoReply",
    "UpdateReply",
    "WhyReply",
    "__version__",
]

# In a checkout, tasks/, workers/, deploy/ and integrations/ stand beside this package.
if not os.path.isdir(os.path.join(__path__[0], "tasks")):
    __path__.append(os.path.dirname(__path__[0]))


def __getattr__(name: str) -> object:
    # The hooks import this package before every prompt, so the API loads on first use.
    if name in __all__:
        from nested_memory import api

        return api.NestedMemory if name == "NestedMemory" else getattr(api.types, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
