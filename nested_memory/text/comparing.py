"""Compare two texts by rule: whether they repeat or contradict each other."""

import re
import unicodedata

_CHANGE = re.compile(r"\b(?:now|from now on)\b|现在|現在")
_CHANGE_LENGTH = 30
_PASTED = r"(?sm)```.*?(?:```|\Z)|\"\"\".*?(?:\"\"\"|\Z)|^(?:[>+#$]|\s{2}|//).*?$"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def wording(text: str) -> str:
    """Return the text without what duplicates may differ in: case, spacing and a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!。 ")


def without_pasted(prompt: str) -> str:
    """Return a prompt without its code blocks, quotations and indented lines."""
    return re.sub(_PASTED, "", prompt)


def contradicts(one: str, other: str) -> bool:
    """Return whether two texts are the same but for a "now" and their last number."""
    if abs(len(one) - len(other)) > _CHANGE_LENGTH or not _CHANGE.search(f"{one} {other}".lower()):
        return False
    ours, theirs = _NUMBER.findall(one), _NUMBER.findall(other)
    # An earlier number may say what the note is about, as in "worker 2 now has 8 threads".
    return ours[:-1] == theirs[:-1] and ours != theirs and _frame(one) == _frame(other)


def _frame(text: str) -> str:
    return "".join(_NUMBER.sub("0", _CHANGE.sub("", wording(text))).split())
