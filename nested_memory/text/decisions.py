"""Tell by its words whether a note that someone chose to write records a decision."""

import re
from collections.abc import Collection

_IMPORTANT = 0.7
_LASTING_TAGS = frozenset({"decision", "preference", "rule", "convention", "fact"})
# The briefing's hook imports this module, so no pattern is compiled until it is used.
_DECISION = (
    r"(?i)\b(?:decided?|decision|chose|chosen|picked|agreed|settled on|went with|going with|opted"
    r"|adopted|switched|migrated|instead of|prefers?|always|never(?! mind)|must|do not use"
    r"|moved\b[^.]{0,40}\b(?:to|from)\b"
    r"|don't use|from now on|(?:is|are) now|no longer|(?:we|i)(?: will|'ll| now)? use|uses"
    r"|(?:rule|policy|convention|limit) is|root cause|remember)\b|^use\b"
    r"|决定|决策|选择|选用|采用|改用|改为|改成|约定|偏好|必须|禁止|不要|总是|一律|记住"
    r"|決定|採用|必ず|결정|선택|항상"
)
_QUESTION = r"(?:(?![.!] |[。！]).)*+(?<=[?？])\s*$"


def is_lasting(text: str, importance: float, tags: Collection[str]) -> bool:
    """Tell whether a note is marked as lasting, or reads like a decision."""
    marked = importance >= _IMPORTANT or not _LASTING_TAGS.isdisjoint(tags)
    return marked or (is_decision(text) and not is_question(text))


def is_decision(text: str) -> bool:
    """Tell whether the text has the words of a decision, a rule or a preference."""
    return bool(re.search(_DECISION, text))


def is_question(text: str) -> bool:
    return bool(re.match(_QUESTION, text))
