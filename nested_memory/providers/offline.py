"""The `offline` provider: L1 → L2 by rule, for when there is no model.

It never rewords. Repeats become one fact, decisions and important notes are promoted as they
stand, and the rest is skipped until a model can read it.
"""

import re

from nested_memory.model import Json
from nested_memory.providers.base import Reply, Request
from nested_memory.text.comparing import contradicts, wording

_IMPORTANT = 0.7
_LASTING_TAGS = {"decision", "preference", "rule", "convention", "fact"}
_DECISION = re.compile(
    r"\b(?:decided?|decision|chose|chosen|picked|agreed|settled on|went with|going with|opted"
    r"|adopted|switched|migrated|instead of|prefers?|always|never|must|do not use"
    r"|moved\b[^.]{0,40}\b(?:to|from)\b"
    r"|don't use|from now on|(?:is|are) now|no longer|(?:we|i)(?: will|'ll| now)? use|uses"
    r"|(?:rule|policy|convention|limit) is|root cause|remember)\b|^use\b"
    r"|决定|决策|选择|选用|采用|改用|改为|改成|约定|偏好|必须|禁止|不要|总是|一律|记住"
    r"|決定|採用|必ず|결정|선택|항상",
    re.IGNORECASE,
)
_TALK = re.compile(r"Assistant: |(?:(?![.!] |[。！]).)*+(?<=[?？])\s*$")


class Offline:
    name = "offline"
    is_model = False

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
            repeated = (len(notes) > 1 or key in said_before) and not _is_talk(text)
            if conflicting or repeated or any(map(_is_lasting, notes)):
                reply["memories"].append({"text": text, "sources": ids, "replaces": conflicting})
            else:
                reply["skipped"] += ids
        return Reply(reply)


def is_decision(text: str) -> bool:
    """Whether the text has the words of a decision, a rule or a preference."""
    return bool(_DECISION.search(text))


def _is_lasting(note: Json) -> bool:
    marked = note.get("importance", 0) >= _IMPORTANT or _LASTING_TAGS & set(note.get("tags", ()))
    return bool(marked) or (is_decision(note["text"]) and not _is_talk(note["text"]))


def _is_talk(text: str) -> bool:
    """A captured reply or a question: it may have a decision's words, but decides nothing."""
    return bool(_TALK.match(text))
