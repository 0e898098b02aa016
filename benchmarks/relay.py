"""Let a model that is not reachable by API answer the worker, through files in a folder."""

import hashlib
import json
import time

from scripts.harness.model_server import Answer, document


def relay(folder):
    """Return an answerer for `ModelServer`. It writes NAME.request, and waits for NAME.reply.

    A name is a digest of the inputs' texts, so a run can be repeated with the replies that it has.
    """
    folder.mkdir(parents=True, exist_ok=True)

    def answer(request):
        asked = document(request)
        shown = [[each["text"] for each in asked[key]] for key in ("inputs", "known")]
        name = hashlib.sha256(json.dumps([request["system"], shown]).encode()).hexdigest()[:10]
        reply = folder / f"{name}.reply"
        if not reply.exists():
            text = json.dumps({"system": request["system"], "user": asked}, ensure_ascii=False)
            (folder / f"{name}.draft").write_text(text, encoding="utf-8")
            (folder / f"{name}.draft").replace(folder / f"{name}.request")
        while not reply.exists():
            time.sleep(0.1)
        return Answer(reply.read_text(encoding="utf-8"))

    return answer
