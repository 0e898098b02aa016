"""The `vertex` provider: Claude on Google Cloud's Vertex AI."""

from nested_memory.providers import credentials, messages_api
from nested_memory.providers.base import Model, Rejected, Reply, Request, Spec, Variables
from nested_memory.providers.failures import Hints

_REGION = "CLOUD_ML_REGION"
_PROJECT = "ANTHROPIC_VERTEX_PROJECT_ID"
_BASE_URL = "ANTHROPIC_VERTEX_BASE_URL"
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_VARIABLES = (
    _REGION,
    _PROJECT,
    _BASE_URL,
    _KEY_FILE,
    "CLOUDSDK_CONFIG",
    "ANTHROPIC_CUSTOM_HEADERS",
)
_HINTS = Hints(
    "The Google Cloud credential",
    f"Run 'gcloud auth application-default login' or set {_KEY_FILE}, {credentials.SAVE_AGAIN}",
    "Set fast_model and strong_model in config.toml to models that your project has enabled.",
)


class Vertex(Model):
    name = "vertex"

    def check(self) -> None:
        found = credentials.find(self.settings, SPEC)
        if missing := " and ".join(name for name in (_REGION, _PROJECT) if name not in found):
            message = f"The vertex provider needs {missing}."
            raise Rejected(message, f"Set {missing}, {credentials.SAVE_AGAIN}")
        credentials.check_spelling(found)
        messages_api.require_extra(self.name, "google.auth")

    def complete(self, request: Request) -> Reply:
        import anthropic

        self.check()
        with credentials.in_force(self.settings, SPEC), messages_api.credential_errors(_HINTS):
            client = anthropic.AnthropicVertex(**messages_api.client_options())
            return messages_api.complete(client, request, self.model(request), _HINTS)


def select(variables: Variables) -> Variables:
    return credentials.only(_VARIABLES, variables)


SPEC = Spec(
    name=Vertex.name,
    create=Vertex,
    summary="Claude on Vertex AI, billed to your Google Cloud project",
    destination=lambda _: "Vertex AI, on your Google Cloud project",
    select=select,
)
