"""The `openai` provider: any server with OpenAI's Chat Completions API, local or hosted."""

from nested_memory.config import Settings
from nested_memory.model import Json
from nested_memory.providers import base, credentials
from nested_memory.providers.base import (
    Hints,
    HttpError,
    Model,
    Outage,
    Rejected,
    Reply,
    Request,
    Spec,
    Variables,
)

_BASE_URL = "OPENAI_BASE_URL"
_API_KEY = "OPENAI_API_KEY"
_PROBLEMS = {"length": base.CUT_OFF, "content_filter": base.REFUSED}
_LIMITS = ("max_tokens", "max_completion_tokens")
_HINTS = Hints(
    "The API key",
    f"Set a valid {_API_KEY}, {credentials.SAVE_AGAIN}",
    f"Set fast_model in config.toml to a model of this server, and check {_BASE_URL}, "
    "which usually ends in /v1.",
)


class OpenAiApi(Model):
    name = "openai"

    def check(self) -> None:
        found = credentials.find(self.settings, OPENAI)
        if not found:
            raise Rejected(
                f"The openai provider needs {_BASE_URL}.",
                f"Set it to an address such as http://localhost:11434/v1, {credentials.SAVE_AGAIN}",
            )
        credentials.check_spelling(found)

    def model(self, request: Request) -> str:
        return self.models()[-1 if request.strong else 0]

    def models(self) -> list[str]:
        """Return the models in use. One serves all layers until a second is named."""
        named_strong = self.settings.strong_model != Settings.strong_model
        return super().models() if named_strong else [self.settings.fast_model]

    def complete(self, request: Request) -> Reply:
        self.check()
        body = _body(request, self.model(request))
        while isinstance(answer := self._post(body), HttpError):
            if not _drop_rejected_parameter(body, answer):
                return base.interpret(answer, self.model(request), _HINTS)
        return answer

    def _post(self, body: Json) -> Reply | HttpError:
        import httpx2

        found = credentials.find(self.settings, OPENAI)
        url = found[_BASE_URL].rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        headers = {"Authorization": f"Bearer {found[_API_KEY]}"} if _API_KEY in found else {}
        timeout = httpx2.Timeout(base.TIMEOUT, connect=10)
        try:
            with credentials.in_force(self.settings, OPENAI):
                response = httpx2.post(url, json=body, headers=headers, timeout=timeout)
        except httpx2.InvalidURL:
            hint = f"Correct it, {credentials.SAVE_AGAIN}"
            raise Rejected(f"{_BASE_URL} is no valid address.", hint) from None
        except httpx2.HTTPError as error:
            raise base.unreachable(error) from None
        wait = response.headers.get("retry-after", "")
        if not response.is_success:
            return HttpError(response.status_code, response.text, wait)
        completion = base.read_object(response.text) or {}
        match completion.get("error"):
            case {"code": int(status)}:  # OpenRouter sends its 200 before the model has answered.
                return HttpError(status, response.text, wait)
        return _reply(completion)


def _body(request: Request, model: str) -> Json:
    schema = {"name": "reply", "strict": True, "schema": request.schema}
    return {
        "model": model,
        "messages": [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.message},
        ],
        "max_tokens": request.max_tokens,
        "reasoning_effort": request.effort,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }


def _drop_rejected_parameter(body: Json, error: HttpError) -> bool:
    """Take out a parameter that this server lacks, and return whether there was one."""
    if "reasoning_effort" in body and error.rejects_parameter("reasoning", "thinking"):
        del body["reasoning_effort"]
    elif "max_tokens" in body and error.rejects_parameter("max_completion_tokens"):
        body["max_completion_tokens"] = body.pop("max_tokens")
    elif "response_format" in body and error.rejects_parameter("response_format", "json_schema"):
        del body["response_format"]  # The prompt describes the reply too.
    elif (limits := body.keys() & _LIMITS) and error.rejects_parameter(*_LIMITS, *base.TOO_LONG):
        del body[limits.pop()]  # It exceeds what the model has room for, which then is the limit.
    else:
        return False
    return True


def _reply(completion: Json) -> Reply:
    match completion.get("choices"):
        case [{"message": dict(message)} as choice, *_]:
            problem = _PROBLEMS.get(str(choice.get("finish_reason")))
        case _:  # A captive portal or a proxy answered, and not the model.
            raise Outage("The server's answer was not that of the Chat Completions API.")
    problem = base.REFUSED if message.get("refusal") else problem
    text = _text(message.get("content"))
    # Some local models think aloud before they answer, and some servers file it all as thought.
    text = text.strip() or _text(message.get("reasoning_content") or message.get("reasoning"))
    places = text, text.partition("</think>")[2]
    objects = (each for each in map(base.read_object, places) if each is not None)
    data = None if problem else next(objects, None)
    if data is None:
        problem = problem or base.NOT_JSON
    tokens = base.token_counts(completion.get("usage"), "prompt_tokens", "completion_tokens")
    return Reply(data, problem, *tokens)


def _text(content: object) -> str:
    """Return a message's text, which a model that reasons may send as a list of parts."""
    if isinstance(content, list):
        return "".join(str(each.get("text", "")) for each in content if isinstance(each, dict))
    return str(content or "")


def _select(variables: Variables) -> Variables:
    return credentials.only((_BASE_URL, _API_KEY), variables) if _BASE_URL in variables else {}


def _destination(variables: Variables) -> str:
    address = credentials.without_password(variables.get(_BASE_URL, _BASE_URL))
    return f"the server at {address}, which is asked for the fast_model of config.toml"


OPENAI = Spec(
    name=OpenAiApi.name,
    create=OpenAiApi,
    summary=f"Ollama, llama.cpp, LM Studio, OpenRouter and the like, at {_BASE_URL}",
    destination=_destination,
    select=_select,
)
