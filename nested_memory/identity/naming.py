"""Resolve the name that a user or an agent gives a project. Every front end comes here."""

import os
import re
import unicodedata

from nested_memory import project, remotes
from nested_memory.errors import InvalidInput
from nested_memory.model import GLOBAL
from nested_memory.store import projects
from nested_memory.store.connection import Database


def resolve(db: Database, given: str, current: str) -> str:
    """Return the project that a name means to someone in `current`, or else the name itself.

    An exact name wins, then an alias. After those, case and spacing do not count, and the last
    parts of a name are enough.
    """
    name = without_secrets(project.named(given))
    if name in (GLOBAL, current) or projects.exists(db, name):
        return name
    if project.is_url(given) and projects.exists(db, remotes.as_written(given)):
        return remotes.as_written(given)
    if alias := projects.alias(db, name):
        return alias.project
    known = {each: each for each in (*projects.names(db), current) if each}
    known = projects.every_alias(db) | known
    wanted = _folded(name)
    same = {target for each, target in known.items() if _folded(each) == wanted}
    ending = {target for each, target in known.items() if _folded(each).endswith(f"/{wanted}")}
    matches = same or ending
    if current in matches:
        return current
    if len(matches) > 1:
        raise InvalidInput(
            f"{given!r} fits {' and '.join(sorted(matches))}. Give more of the name."
        )
    return matches.pop() if matches else name


def without_secrets(name: str) -> str:
    """Return the name with a digest in place of any secret, the same for writing and reading."""
    if not re.search(r"[\w-]{20}|[=<@]|: ", name):  # Spare the hooks the imports below.
        return name
    import hashlib

    from nested_memory.text.redaction import MARK, redact

    cleaned, removed = redact(name)
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return cleaned.replace(MARK, f"[redacted-{digest}]") if removed else name


def last_part(name: str) -> str:
    return os.path.basename(_folded(name))


def _folded(name: str) -> str:
    folded = project.tidy(unicodedata.normalize("NFC", name)).casefold().replace("\\", "/")
    return re.sub(r"(?:\.git)?/*$", "", folded, count=1)
