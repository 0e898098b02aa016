"""Write what was learned from commands as short lines that make sense alone."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from nested_memory.store.commands import Incident
from nested_memory.text import failures, shell
from nested_memory.text.display import one_line
from nested_memory.text.redaction import redact

_LONGEST_WORD = 80
_LONGEST_TEXT = 24
_LONGEST_COMMAND = 160
_LONGEST_ERROR = 120


def command(line: str, root: str) -> str:
    """Return what may be kept of a command: no secret, no long text, no path of this machine."""
    steps = shell.steps(_public(line, root))
    kept = (" ".join(map(_shortened, (*each.variables, *each.words))) for each in steps)
    return one_line(" && ".join(kept), _LONGEST_COMMAND)


def error(line: str, root: str, command_line: str = "") -> str:
    """Return what may be kept of an error. It may quote a secret that only its command marks."""
    public = redact(command_line).text
    for value in re.findall(r"""[^\s='"]{4,}""", command_line) if public != command_line else ():
        line = line if value in public else line.replace(value, "…")
    return one_line(_public(line, root), _LONGEST_ERROR)


def evidence(incident: Incident) -> str:
    then = f" Then `{incident.remedy}` worked." if incident.remedy else ""
    return f"`{incident.command}` failed ({incident.error}).{then}"


def lesson(incidents: Sequence[Incident], remedied: Sequence[Incident]) -> str:
    """Return the line for one failure, with the remedy that worked most often."""
    votes = Counter(made for _, made in {(each.source, change(each)) for each in remedied})
    best = max(remedied, key=lambda each: (votes[change(each)], each.likeness, -len(each.command)))
    constant = set.intersection(*(set(each.command.split()) for each in incidents))
    varying = set(best.command.split()) - constant
    wrong, right = (_general(each, varying, best) for each in (best.command, best.remedy))
    return f"`{wrong}` fails here ({best.error}). What worked: `{right}`."


def change(incident: Incident) -> frozenset[str]:
    """Return the words that a remedy added, apart from the files that it happened to name."""
    added = set(incident.remedy.split()) - set(incident.command.split())
    arguments = {word for step in shell.steps(incident.remedy)[-1:] for word in step.words[1:]}
    incidental = set() if incident.kind == "request" else set(filter(shell.is_path, arguments))
    return frozenset(map(failures.shape, added - incidental))


def _general(line: str, varying: Collection[str], incident: Incident) -> str:
    """Leave out the files and numbers of one occasion. A lesson must outlast them."""
    words = line.split()
    for at, word in enumerate(words):
        is_argument = at and words[at - 1] not in ("&&", "cd", "source")
        if incident.kind == "request":
            words[at] = re.sub(r"(?<=/)\d+\b", "<id>", word)
        elif is_argument and word in varying and word not in incident.error:
            is_incidental = shell.is_path(word) or failures.shape(word) == "N"
            words[at] = "…" if is_incidental else word
    return re.sub(r"( …)+", " …", " ".join(words))


def _public(text: str, root: str) -> str:
    text = redact(text).text.encode(errors="replace").decode()
    text = text.replace(f"{root}/", "./") if len(root) > 1 else text
    return re.sub(r"(?<![\w.])/(?:Users|home)/[^/\s]+", "~", text).replace("`", "'")


def _shortened(word: str) -> str:
    if "$(cat" not in word and len(word) <= (
        _LONGEST_TEXT if re.search(r"\s", word) else _LONGEST_WORD
    ):
        return word
    name = re.match(r"[\w-]+=", word)
    return f"{name[0] if name else ''}…"
