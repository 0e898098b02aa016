"""A scripted model on loopback, behind the API of each provider. The tests fake nothing else."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_MESSAGES_PATH = re.compile(r"/v1/messages|/model/.+/invoke|/v1/projects/.+:rawPredict")
_FINISH_REASONS = {"end_turn": "stop", "max_tokens": "length", "refusal": "content_filter"}


@dataclass
class Answer:
    """A model's turn: text, a JSON value to send as text, or content blocks."""

    content: object = ""
    stop_reason: str = "end_turn"

    def blocks(self):
        if isinstance(self.content, list):
            return self.content
        text = self.content if isinstance(self.content, str) else json.dumps(self.content)
        return [{"type": "text", "text": text}]


@dataclass
class Failure:
    """An HTTP error in the API's own form."""

    status: int
    kind: str = "api_error"
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


def document(request):
    """The JSON document in a request's last user message."""
    content = [each for each in request["messages"] if each["role"] == "user"][-1]["content"]
    return json.loads(content if isinstance(content, str) else content[-1]["text"])


def faithful(request):
    """Distill honestly: a fact for each note, and above L2 one memory for the whole batch."""
    asked = document(request)
    inputs = asked["inputs"]
    groups = [[each] for each in inputs] if asked["to_layer"] <= 2 else [inputs]
    prefix = {3: "Procedure: ", 4: "Profile: "}.get(asked["to_layer"], "")
    memories = [
        {
            "text": prefix + group[0]["text"],
            "sources": [each["id"] for each in group],
            "replaces": [],
            "tags": [],
            "cues": [],
            "importance": 0.6,
            "entities": [],
        }
        for group in groups
    ]
    return Answer({"memories": memories, "confirmed": [], "skipped": []})


class ModelServer:
    """Answers from `script` while it lasts, and then with `default`.

    Each is an Answer, a Failure, or a function from the request's body to one of these.
    """

    def __init__(self, default=faithful, tls=None):
        self.default = default
        self.script = []
        self.requests = []
        self.paths = []
        self.headers = []
        self.token = 200, '{"access_token": "dummy-token", "expires_in": 3600}'
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, request):
        self.requests.append(request)
        step = self.script.pop(0) if self.script else self.default
        return step(request) if callable(step) else step

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        path = self.path.partition("?")[0]
        if path == "/token":  # Google's library trades its key for a token first.
            return self._send(*self.server.model.token)
        stream = _HOST_STREAMS.get(re.split("[/:]", path)[-1])
        if not (stream or path == "/v1/chat/completions" or _MESSAGES_PATH.fullmatch(path)):
            return self._send(404, "{}")
        self.server.model.paths.append(path)
        self.server.model.headers.append(self.headers)
        try:
            request = json.loads(body)
        except ValueError:  # The client was killed while it sent this.
            return self._send(400, "{}")
        answer = self.server.model.answer(request)
        if isinstance(answer, Failure):
            error = {"type": "error", "error": {"type": answer.kind, "message": answer.message}}
            return self._send(answer.status, json.dumps(error), answer.headers)
        if path == "/v1/chat/completions":
            return self._send(200, json.dumps(_completion(answer)))
        blocks = answer.blocks()
        if stream:
            events = stream(blocks, len(self.server.model.requests))
            text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
            return self._send(200, text, {"content-type": "text/event-stream"})
        message = {
            "id": f"msg_{len(self.server.model.requests)}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": blocks,
            "stop_reason": answer.stop_reason,
            "usage": {"input_tokens": len(body) // 4, "output_tokens": len(str(blocks)) // 4},
        }
        if request.get("stream"):
            return self._send(200, _event_stream(message), {"content-type": "text/event-stream"})
        return self._send(200, json.dumps(message))

    def _send(self, status, text, headers=None):
        body = text.encode()
        with suppress(ConnectionError):
            self.send_response(status)
            defaults = {"content-type": "application/json", "content-length": len(body)}
            for name, value in (defaults | (headers or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _completion(answer):
    message = {"role": "assistant", "content": answer.blocks()[0]["text"]}
    choice = {"message": message, "finish_reason": _FINISH_REASONS[answer.stop_reason]}
    return {"choices": [choice], "usage": {"prompt_tokens": 70, "completion_tokens": 30}}


def _event_stream(message):
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            kind = block["type"]
            start, delta = block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    events += [{"type": "message_delta", **ending}, {"type": "message_stop"}]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _codex_stream(blocks, number):
    yield {"type": "response.created", "response": {"id": f"r{number}"}}
    for block in blocks:
        if block["type"] == "tool_use":
            namespace, _, name = block["name"].rpartition(".")
            item = {"type": "function_call", "call_id": f"c{number}", "name": name}
            item |= {"arguments": json.dumps(block["input"]), "namespace": namespace or None}
        else:
            item = {"type": "message", "id": f"m{number}", "role": "assistant"}
            item["content"] = [{"type": "output_text", "text": block["text"]}]
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"r{number}"}}


def _gemini_stream(blocks, _number):
    parts = [
        {"functionCall": {"name": block["name"], "args": block["input"]}}
        if block["type"] == "tool_use"
        else {"text": block["text"]}
        for block in blocks
    ]
    yield {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


_HOST_STREAMS = {"responses": _codex_stream, "streamGenerateContent": _gemini_stream}
