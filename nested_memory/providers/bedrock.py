"""The `bedrock` provider: Claude on Amazon Bedrock."""

from nested_memory.providers import credentials, messages_api
from nested_memory.providers.base import Model, Reply, Request, Spec, Variables
from nested_memory.providers.failures import Hints

_API_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_BASE_URL = "ANTHROPIC_BEDROCK_BASE_URL"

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
        import anthropic

        self.check()
        with credentials.in_force(self.settings, SPEC), messages_api.credential_errors(_HINTS):
            client = anthropic.AnthropicBedrock(**messages_api.client_options())
            model = _model_id(self.model(request), client.aws_region)
            return messages_api.complete(client, request, model, _HINTS)


def select(variables: Variables) -> Variables:
    ours = ("AWS_", _BASE_URL, "ANTHROPIC_CUSTOM_HEADERS")
    return {name: value for name, value in variables.items() if name.startswith(ours)}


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
    select=select,
)
