"""Find what looks like a path or a symbol in a memory's text. git then says which ones are."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.repository.checkout import Checkout
from nested_memory.store.anchors import Anchor, AnchorKind
from nested_memory.text.display import sentences

MAX_NAMES = 60
"""A pasted log or listing names more than this, and is about none of them."""

_URL = re.compile(r"://\S+")
_PATH = re.compile(r"[\w@+./\\-]+", re.ASCII)
_QUOTED = re.compile(r"`([^`\n]{1,200})`")
_WORD = re.compile(r"[\w@+./\\-]+")
_FILE_NAME = re.compile(r".*\.[A-Za-z][A-Za-z0-9]{0,11}|[A-Z][a-z]+file")
_IDENTIFIER = re.compile(r"\b([A-Za-z_]\w{2,79})\b(\()?", re.ASCII)
_HYPHENATED = re.compile(r"(?:(?<![\w-])--|`)([a-z][a-z0-9]*(?:-[a-z0-9]+)+)(?![\w/-]|\.\w)")
"""A flag, or a name such as a package's in backticks."""
_DISTINCTIVE = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|^_*[a-z][a-z0-9]+[A-Z][a-z]|^_[A-Za-z]")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+")
_COMPOUND = re.compile(r"[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}")

_REMOVES = (
    r"remov(?:e|ed|ing|al of)|delet(?:e|ed|ing|ion of)|drop(?:ped|ping)?|replac(?:e|ed|es|ing)"
    r"|renam(?:e|ed|ing)|deprecat(?:e|ed|ing)|retir(?:e|ed|ing)|rid of|instead of|rather than"
    r"|no longer|no more|former(?:ly)?"
    r"|(?:never|not|\w+n['’]t|stop(?:ped)?) (?:us|call|import|re-?add)\w*"
    r"|inlin(?:e|ed|ing)|revert(?:ed|ing)?|bring back"
)
_FILLER = r"(?:\s+(?!(?:with|to|by|in|into|from|for|use|as|so|because)\b)[\w./`'\"()-]*[\w`'\")],?)"
_BEFORE = re.compile(
    rf"(?:\b(?:{_REMOVES}){_FILLER}{{0,6}}\s+|(?:删除|删掉|移除|废弃|不要用|不再使用)\w{{0,3}}\s*)"
    r"[`'\"]?[\w./-]*$",
    re.IGNORECASE,
)
_AFTER = re.compile(
    r"[`'\"()/]*\s*(?:(?:\w+ ){0,2}(?:(?:is|was|are|were|be|been|being|got) (?:\w+ )?"
    r"(?:removed|deleted|dropped|replaced|renamed|deprecated|retired|gone|obsolete)"
    r"|no longer exists?)\b|->|→|(?:已经?|被)+(?:删除|删掉|移除|废弃))",
    re.IGNORECASE,
)
_WINDOW = 120


class Name(NamedTuple):
    kind: AnchorKind
    text: str


def in_text(text: str) -> list[Name]:
    """Return the candidate paths and symbols, each once."""
    text = _URL.sub(" ", text)
    quoted = _QUOTED.findall(text)
    words = _PATH.findall(text)
    if not text.isascii():  # A path may have any letters, but CJK prose puts no space around one.
        words += _WORD.findall(text)
    paths = [path for word in (*words, *quoted) if (path := _as_path(word))]
    code = " ".join(each for each in quoted if " " not in each and not _as_path(each))
    marked = {name for name, _ in _IDENTIFIER.findall(code)}
    # The folders of a path are no symbols, but `module.function` holds one.
    prose = _PATH.sub(lambda word: " " if _is_full_path(word[0]) else word[0], text)
    symbols = [
        name
        for name, call in _IDENTIFIER.findall(prose)
        if call or name in marked or is_distinctive(name) or _COMPOUND.search(name)
    ] + _HYPHENATED.findall(text)
    names = [*(Name("path", each) for each in paths), *(Name("symbol", each) for each in symbols)]
    return list(dict.fromkeys(names))[:MAX_NAMES]


def is_distinctive(symbol: str) -> bool:
    """Return whether only code is spelt so. `PostgreSQL` and `retry` could be prose."""
    return bool(_DISTINCTIVE.search(symbol))


def is_told_as_removed(text: str, name: str) -> bool:
    """Return whether the text speaks of the name as removed, replaced or to be avoided."""
    return any(
        _BEFORE.search(text[max(0, found.start() - _WINDOW) : found.start()])
        or _AFTER.match(text, found.end())
        for found in _occurrences(text, name)
    )


def occurs(text: str, name: str) -> bool:
    return any(_occurrences(text, name))


def is_spelt_out(text: str, name: str) -> bool:
    """Return whether the text has each word of the name: "retry on timeouts" for `TimeoutRetry`."""
    parts = _PART.findall(name)
    return len(parts) > 1 and all(re.search(rf"\b{each}s?\b", text, re.I) for each in parts)


def _occurrences(text: str, name: str) -> Iterator[re.Match[str]]:
    return re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.ASCII)


def _as_path(word: str) -> str:
    path = word.replace("\\", "/").rstrip(".").removeprefix("@").removeprefix("./")
    is_path = len(path) < 300 and ("/" in path.lstrip("/") or _FILE_NAME.fullmatch(path))
    return path.rstrip("/") if is_path else ""


def _is_full_path(word: str) -> bool:
    return "/" in word and bool(_FILE_NAME.fullmatch(word.rstrip(".")) or word.endswith("/"))


# Read the paths that a user or an agent gives with a memory or a search.


MAX_FILES = 50

_LINE_NUMBER = re.compile(r"(?::\d+(?:[:-]\d+)?|#L\d+(?:-L?\d+)?)$")


def given_paths(value: object, checkout: Checkout | None) -> tuple[str, ...]:
    """Return the paths as git spells them: from the root, with forward slashes."""
    given = validate.names(value, "files")
    if len(given) > MAX_FILES:
        raise InvalidInput(f"files takes at most {MAX_FILES} paths. Name their folder instead.")
    return tuple(dict.fromkeys(_path(each, checkout) for each in given))


def _path(given: str, checkout: Checkout | None) -> str:
    """Take a relative path from the working folder if it is there, and else from the root."""
    path = os.path.expanduser(_LINE_NUMBER.sub("", given).replace("\\", "/"))
    here = Path(os.path.abspath(path))
    if checkout is None:
        folder = Path(os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd())
        return (here.relative_to(folder) if here.is_relative_to(folder) else here).as_posix()
    from_here = checkout.relative(here)
    if from_here and (os.path.lexists(here) or path.startswith(("./", "../"))):
        return from_here
    if from_root := checkout.relative(path):
        return from_root
    raise InvalidInput(f"{given} is outside this repository, {checkout.root}.")


# Decide whether a memory is outdated, given which of its anchors are gone.
#
# A long exchange or commit names many things in passing, so the anchors are weighed: the memory is
# outdated when what it is mainly about is gone.


_DEFINED = 1.0
_OTHER = 0.45
"""A file outlives the function that the memory is about, and a local variable comes and goes."""
_OPENING = 3.0
"""The factor for a name in the first sentence, which says what the rest is about."""
_PROSE = 1 / 1_200
"""The weight of each character: a long text says much that no lost name makes untrue."""

_TITLED_LIST = re.compile(r".*[^:\n]\n\n[-*] ")
_NAMES_IN_REASON = 3
_LONGEST_OPENING = 2_000


def why_outdated(
    text: str, anchors: Sequence[Anchor], gone: Collection[Anchor], defined: Collection[Anchor]
) -> str:
    """Return why the memory is outdated, or nothing. `defined` are functions and the like."""
    opening = "".join(sentences(text[:_LONGEST_OPENING])[:1])
    if not gone or any(is_told_as_removed(opening, each.name) for each in gone):
        return ""
    expected = {each for each in gone if is_told_as_removed(text, each.name)}
    in_opening = [
        each for each in anchors if occurs(opening, each.name) or is_spelt_out(opening, each.name)
    ]
    subject_kind = "symbol" if any(each.kind == "symbol" for each in anchors) else "path"

    def weight(anchor: Anchor) -> float:
        is_subject = anchor.kind == subject_kind and anchor in in_opening
        return (_DEFINED if anchor in defined else _OTHER) * (_OPENING if is_subject else 1)

    lost = sorted((each for each in gone if each not in expected), key=weight, reverse=True)
    kept = [each for each in anchors if each not in lost]
    # A path given with the memory is what it is about, however long its text.
    prose = len(text) * _PROSE if any(each.name in text for each in anchors) else 0
    # Under a title that names no code, such as a squash's, a list names files in passing.
    title = _OTHER if prose and not in_opening and _TITLED_LIST.match(text) else 0
    if sum(map(weight, lost)) <= sum(map(weight, kept)) + prose + title:
        return ""
    return _listed([each.path if each.kind == "path" else each.name for each in lost])


def _listed(lost: list[str]) -> str:
    lost = list(dict.fromkeys(lost))
    shown, more = lost[:_NAMES_IN_REASON], lost[_NAMES_IN_REASON:]
    listed = ", ".join(shown) + (f" and {len(more)} more" if more else "")
    return f"{listed} {'is' if len(lost) == 1 else 'are'} no longer in the code"
