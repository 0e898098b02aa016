"""The `anthropic` provider: Anthropic's API, on the user's key."""

from nested_memory.providers import credentials, messages_api
from nested_memory.providers.base import Model, Rejected, Reply, Request, Spec, Variables
from nested_memory.providers.failures import Hints

BASE_URL = "ANTHROPIC_BASE_URL"
KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE")
"""The variables that can hold a credential. The first one set wins."""
WITH_KEY = (BASE_URL, "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_CONFIG_DIR", "ANTHROPIC_WORKSPACE_ID")

_HINTS = Hints(
    "The API key",
    f"Set a valid ANTHROPIC_API_KEY, {credentials.SAVE_AGAIN}",
    f"Set fast_model and strong_model in config.toml, and check {BASE_URL}.",
)


class AnthropicApi(Model):
    name = "anthropic"

    def check(self) -> None:
        if not self._variables():
            raise Rejected("There is no API key yet.", _HINTS.fix_credential)
        credentials.check_spelling(self._variables())

    def complete(self, request: Request) -> Reply:
        import anthropic

        self.check()
        with credentials.in_force(self.settings, SPEC), messages_api.credential_errors(_HINTS):
            client = anthropic.Anthropic(**messages_api.client_options())
            return messages_api.complete(client, request, self.model(request), _HINTS)

    def _variables(self) -> Variables:
        return credentials.find(self.settings, SPEC)


def _select(variables: Variables) -> Variables:
    key = next((name for name in KEYS if name in variables), None)
    return credentials.only((key, *WITH_KEY), variables) if key else {}


def _destination(variables: Variables) -> str:
    address = credentials.without_password(variables.get(BASE_URL, ""))
    return f"the API{f' at {address}' if address else ''}, on your key"


SPEC = Spec(
    name=AnthropicApi.name,
    create=AnthropicApi,
    summary="the Anthropic API, billed to your ANTHROPIC_API_KEY",
    destination=_destination,
    select=_select,
    keys=KEYS,
)
