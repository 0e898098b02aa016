"""The `bedrock` provider: Claude on Amazon Bedrock."""

from functools import partial
from typing import TYPE_CHECKING

from nested_memory.providers import credentials, messages_api
from nested_memory.providers.base import Model, Reply, Request, Spec
from nested_memory.providers.failures import Hints

if TYPE_CHECKING:
    from anthropic import AnthropicBedrock

_SIGNING = {
    "AWS_ACCESS_KEY_ID": "aws_access_key",
    "AWS_SECRET_ACCESS_KEY": "aws_secret_key",
    "AWS_SESSION_TOKEN": "aws_session_token",
    "AWS_PROFILE": "aws_profile",
}
_API_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_BASE_URL = "ANTHROPIC_BEDROCK_BASE_URL"
VARIABLES = (*_SIGNING, _API_KEY, _BASE_URL, "AWS_REGION", "AWS_DEFAULT_REGION")

_GEOGRAPHIES = {"us": "us", "eu": "eu", "ap": "apac"}
_HINTS = Hints(
    "The AWS credential",
    f"Set AWS_REGION, and log in to AWS or set {_API_KEY}, {credentials.SAVE_AGAIN}",
    "Set fast_model and strong_model in config.toml to inference profiles that your account has.",
)


class Bedrock(Model):
    name = "bedrock"

    def check(self) -> None:
        found = credentials.find(self.settings, SPEC)
        credentials.check_spelling(found)
        if _API_KEY not in found:
            messages_api.require_extra(self.name, "botocore")

    def complete(self, request: Request) -> Reply:
        self.check()
        with messages_api.credential_errors(_HINTS):
            client = self._connect()
        model = _model_id(self.model(request), client.aws_region)
        return messages_api.complete(client, request, model, _HINTS)

    def _connect(self) -> "AnthropicBedrock":
        import anthropic

        found = credentials.find(self.settings, SPEC)
        options = messages_api.client_options()
        if _API_KEY in found:
            options["api_key"] = found[_API_KEY]
        else:
            options |= {_SIGNING[name]: found[name] for name in _SIGNING if name in found}
        region = found.get("AWS_REGION") or found.get("AWS_DEFAULT_REGION")
        client = anthropic.AnthropicBedrock(aws_region=region, **options)
        # Always set, since the SDK has taken the address from the environment.
        usual = f"https://bedrock-runtime.{client.aws_region}.amazonaws.com"
        client.base_url = found.get(_BASE_URL, usual)
        return client


def _model_id(model: str, region: str) -> str:
    """Turn one of Anthropic's model names into the inference profile of the region."""
    if not model.startswith("claude-"):
        return model
    return f"{_GEOGRAPHIES.get(region.partition('-')[0], 'global')}.anthropic.{model}"


SPEC = Spec(
    name=Bedrock.name,
    create=Bedrock,
    summary="Claude on Amazon Bedrock, billed to your AWS account",
    destination=lambda _: "Amazon Bedrock, on your AWS account",
    select=partial(credentials.only, VARIABLES),
)
