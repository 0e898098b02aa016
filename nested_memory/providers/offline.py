"""The `offline` provider: written notes to L2 by rule, for when there is no model.

It never rewords. Repeats become one fact, decisions and important notes are promoted as they
stand, and the rest is skipped until a model can read it. Conversations need stronger evidence:
see distill/rules.py.
"""

from nested_memory.model import Json
from nested_memory.providers.base import Reply, Request
from nested_memory.text.comparing import contradicts, wording
from nested_memory.text.decisions import is_lasting, is_question


class Offline:
    name = "offline"
    is_model = False

    def check(self) -> None:
        """Do nothing, since the rules need nothing."""

    def complete(self, request: Request) -> Reply:
        inputs, known = request.document["inputs"], request.document["known"]
        said_before = {wording(each["text"]) for each in known}
        repeats: dict[str, list[Json]] = {}
        for note in inputs:
            repeats.setdefault(wording(note["text"]), []).append(note)

        reply: Json = {"memories": [], "skipped": []}
        for key, notes in repeats.items():
            text, ids = notes[-1]["text"], [each["id"] for each in notes]
            conflicting = [
                each["id"] for each in (*known, *inputs) if contradicts(text, each["text"])
            ]
            repeated = (len(notes) > 1 or key in said_before) and not is_question(text)
            if conflicting or repeated or any(map(_is_lasting, notes)):
                reply["memories"].append({"text": text, "sources": ids, "replaces": conflicting})
            else:
                reply["skipped"] += ids
        return Reply(reply)


def _is_lasting(note: Json) -> bool:
    return is_lasting(note["text"], note.get("importance", 0), note.get("tags", ()))
