"""Read the paths that a user or an agent gives with a memory or a search."""

import os
import re
from pathlib import Path

from nested_memory import validate
from nested_memory.checkout import Checkout
from nested_memory.errors import InvalidInput

MAX_FILES = 50

_LINE_NUMBER = re.compile(r"(?::\d+(?:[:-]\d+)?|#L\d+(?:-L?\d+)?)$")


def paths(value: object, checkout: Checkout | None) -> tuple[str, ...]:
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
