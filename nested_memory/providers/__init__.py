"""The models that answer distillation requests, and the rules that do so when there is none.

Importing this package loads no SDK, so any front end may ask which provider is in force.
"""

from nested_memory.providers.base import (
    BudgetSpent,
    Outage,
    Provider,
    Rejected,
    Reply,
    Request,
)
from nested_memory.providers.registry import choose, provider_name

__all__ = [
    "BudgetSpent",
    "Outage",
    "Provider",
    "Rejected",
    "Reply",
    "Request",
    "choose",
    "provider_name",
]
