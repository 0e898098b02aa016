"""Read a commit message: drop its trailers, and tell whether it gives a reason."""

import re

from nested_memory.text.terms import terms

_TRAILER = re.compile(
    r"(?:(?:\w+(?:-\w+)+|fixes|closes|resolves|refs?|see|cc|link|bug|issue|ticket): ?\S.*"
    r"|(?:fix(?:es|ed)?|close[sd]?|resolve[sd]?|refs?|see)(?:,? (?:[\w/.-]*#\d+|https?://\S+))+\.?"
    r"|\(cherry picked from commit \w+\)|\W*generated with \[?claude code\b.*|-{3,})",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(
    r"^[ \t]*(?:[\w-]+-by: .*@.*|\W*generated with \[claude code\].*)\n?", re.I | re.M
)
_REVERTS = re.compile(
    r"^This reverts commit ([0-9a-f]{7,64})\b(?:, reversing\s+changes made to \w+)?\.?", re.M
)
_REVERTED_SUBJECT = re.compile(r'(?:Revert|Reapply) "(.*)"')
_PULL_NUMBER = re.compile(r" \([#!]\d+\)$", re.MULTILINE)
_SQUASH_HEADER = re.compile(
    r"^(?:Squashed commit of the following:|commit [0-9a-f]{40,}\nAuthor: .*\nDate: .*)\n+", re.M
)
_CHANGE = re.compile(
    r"^[ \t]*(?:[-*•]|\d+[.)])\s+(?:\w+(?:\(\S+\))?: |(?:add|adjust|bump|chang|clean|creat|delet"
    r"|document|drop|extract|fix|implement|improv|merg|mov|refactor|remov|renam|replac|simplif|test"
    r"|tidy|try|updat|use|wip)\w*\b).*(?:\n[ \t]+[^-*\s].*)*",
    re.IGNORECASE | re.MULTILINE,
)
"""An item in a list of what was done."""
_NOT_PROSE = re.compile(r"^.{0,40}:$|https?://\S+", re.MULTILINE)
_CAUSE = re.compile(
    r"\b(?:because|since|so (?:that|we|it|they|the|a|an)|otherwise|due to|in order to|as it"
    r"|to (?:avoid|prevent|stop|keep|ensure|work around)|caus(?:es|ed|ing)|which (?:broke|breaks)"
    r"|weil|damit|parce que|porque)\b|因为|由于|为了|避免|否则|以免|ため",
    re.IGNORECASE,
)
_TEMPORARY = ("fixup!", "squash!", "amend!")
_FEWEST_TERMS = 4
"""A shorter body, such as "Minor cleanup", explains nothing."""


def without_trailers(message: str) -> str:
    """Return the message without sign-offs, ticket references and other lines meant for tools."""
    text = message.replace("\r\n", "\n")
    if _SQUASH_HEADER.match(text):
        text = re.sub(r"(?m)^ {4}", "", _SQUASH_HEADER.sub("", text))
    first, *others = _SIGNATURE.sub("", text).strip().split("\n\n")
    # A squash has trailers in its middle, and some tools put no blank line before theirs.
    kept = [each for each in others if not all(map(_is_trailer, each.splitlines()))]
    lines = "\n\n".join([first, *kept]).split("\n")
    while len(lines) > 1 and _is_trailer(lines[-1]):
        lines.pop()
    return "\n".join(lines).strip()


def gives_reason(text: str) -> bool:
    """Return whether the text says why: by a word of cause, or in a body that is no mere list."""
    if text.startswith(_TEMPORARY):
        return False
    prose = _NOT_PROSE.sub("", _CHANGE.sub("", _REVERTS.sub("", body(text))))
    return bool(_CAUSE.search(text)) or len(terms(prose)) >= _FEWEST_TERMS


def subject(text: str) -> str:
    return text.partition("\n")[0]


def body(text: str) -> str:
    return text.partition("\n")[2].strip()


def normalised(text: str) -> str:
    """Return the text without what a merge changes: its wrapping, and a pull request's number."""
    return " ".join(_PULL_NUMBER.sub("", text).split())


def reverted_commits(text: str) -> list[str]:
    return _REVERTS.findall(text)


def reverted_subject(text: str) -> str:
    found = _REVERTED_SUBJECT.match(text)
    return found[1] if found else ""


def _is_trailer(line: str) -> bool:
    # `Side-effect: the cache is cold after a restart` is a sentence, whatever its shape.
    is_sentence = re.match(r"[\w-]+: (?:[a-z']+,? ){3}", line, re.IGNORECASE)
    return not line.strip() or bool(_TRAILER.fullmatch(line.strip()) and not is_sentence)
