"""The `vertex` provider: Claude on Google Cloud's Vertex AI."""

from functools import partial
from typing import TYPE_CHECKING

from nested_memory.providers import credentials, messages_api
from nested_memory.providers.base import Model, Rejected, Reply, Request, Spec
from nested_memory.providers.failures import Hints

if TYPE_CHECKING:
    from anthropic import AnthropicVertex

_REGION = "CLOUD_ML_REGION"
_PROJECT = "ANTHROPIC_VERTEX_PROJECT_ID"
_BASE_URL = "ANTHROPIC_VERTEX_BASE_URL"
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
VARIABLES = (_REGION, _PROJECT, _BASE_URL, _KEY_FILE)

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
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
        self.check()
        with messages_api.credential_errors(_HINTS):
            client = self._connect()
        return messages_api.complete(client, request, self.model(request), _HINTS)

    def _connect(self) -> "AnthropicVertex":
        import anthropic
        import google.auth

        found = credentials.find(self.settings, SPEC)
        options = messages_api.client_options()
        if _KEY_FILE in found:  # The user's own file, so any type of credential is trusted.
            options["credentials"], _ = google.auth.load_credentials_from_file(
                found[_KEY_FILE], _SCOPES
            )
        region = found[_REGION]
        host = _HOSTS.get(region, f"{region}-aiplatform.googleapis.com")
        # Always given, or the SDK would take the address from the environment.
        url = found.get(_BASE_URL, f"https://{host}/v1")
        return anthropic.AnthropicVertex(
            region=region, project_id=found[_PROJECT], base_url=url, **options
        )


SPEC = Spec(
    name=Vertex.name,
    create=Vertex,
    summary="Claude on Vertex AI, billed to your Google Cloud project",
    destination=lambda _: "Vertex AI, on your Google Cloud project",
    select=partial(credentials.only, VARIABLES),
)
