"""The `anthropic` provider: Anthropic's API, on the user's key."""

from typing import TYPE_CHECKING

from nested_memory.providers import credentials, messages_api
from nested_memory.providers.base import Model, Rejected, Reply, Request, Spec, Variables
from nested_memory.providers.failures import Hints

if TYPE_CHECKING:
    from anthropic import Anthropic

BASE_URL = "ANTHROPIC_BASE_URL"
KEYS = {
    "ANTHROPIC_API_KEY": "api_key",
    "ANTHROPIC_AUTH_TOKEN": "auth_token",
    "ANTHROPIC_PROFILE": "profile",
}
"""Each variable that can hold a credential, and the SDK's name for it. The first one set wins."""

_DEFAULT_URL = "https://api.anthropic.com"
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
        self.check()
        with messages_api.credential_errors(_HINTS):
            client = self._connect()
        return messages_api.complete(client, request, self.model(request), _HINTS)

    def _variables(self) -> Variables:
        return credentials.find(self.settings, SPEC)

    def _connect(self) -> "Anthropic":
        import anthropic

        found = self._variables()
        options = messages_api.client_options()
        options |= {KEYS[name]: found[name] for name in KEYS if name in found}
        # Always given, or the SDK would take the address from the environment.
        return anthropic.Anthropic(base_url=found.get(BASE_URL, _DEFAULT_URL), **options)


def _select(variables: Variables) -> Variables:
    key = next((name for name in KEYS if name in variables), None)
    return credentials.only((key, BASE_URL), variables) if key else {}


SPEC = Spec(
    name=AnthropicApi.name,
    create=AnthropicApi,
    summary="the Anthropic API, billed to your ANTHROPIC_API_KEY",
    destination=lambda _: "the API, on your key",
    select=_select,
    overriding=tuple(KEYS),
)
