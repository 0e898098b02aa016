"""Who answers a distillation request: Anthropic's API, Claude Code, or rules alone.

Importing this package loads no SDK, so any front end may ask which provider is in force.
"""

from nested_memory.config import Settings
from nested_memory.providers import credentials
from nested_memory.providers.base import (
    BudgetSpent,
    Outage,
    Provider,
    Rejected,
    Reply,
    Request,
)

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


def provider_name(settings: Settings) -> str:
    """The provider in force. `auto` never picks claude-cli, which spends a subscription."""
    if settings.provider != "auto":
        return settings.provider
    return "anthropic" if credentials.find(settings) else "offline"


def choose(settings: Settings) -> Provider:
    from nested_memory.providers.anthropic_api import AnthropicApi
    from nested_memory.providers.claude_cli import ClaudeCli
    from nested_memory.providers.offline import Offline

    match provider_name(settings):
        case "anthropic":
            return AnthropicApi(settings)
        case "claude-cli":
            return ClaudeCli(settings)
        case _:
            return Offline()
