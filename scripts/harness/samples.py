"""Model-written samples: forms of secrets, and the notes of two software projects."""

import random
import re
import string
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nested_memory.model import Json
from nested_memory.text.secrets import redact

DATA = Path(__file__).with_name("data")
SECRETS, LOOK_ALIKES = DATA / "secret-forms.txt", DATA / "secret-look-alikes.txt"
SOFTWARE = DATA / "software.toml"
SOFTWARE_PROJECTS = {"shop": "tuned on", "fleet": "held out"}

_ALPHABETS = {
    "": string.ascii_letters + string.digits,
    "h": "0123456789abcdef",
    "U": string.ascii_uppercase + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
}
_WORDS = ("amber", "falcon", "marble", "otter", "pebble", "tundra", "violet", "walnut")


class Sample(NamedTuple):
    text: str
    values: list[str]
    """What was filled in."""


def samples(path: Path, seed: int) -> Iterator[Sample]:
    chance = random.Random(seed)
    for line in path.read_text("utf-8").splitlines():
        if not line.startswith("# "):
            pieces = re.split("«(.+?)»", line.replace("↵", "\n"))
            pieces[1::2] = [_draw(each, chance) for each in pieces[1::2]]
            yield Sample("".join(pieces), list(filter(None, pieces[1::2])))


def leaks(sample: Sample) -> bool:
    """Return whether six characters in a row of any of the sample's values are left."""
    left = redact(sample.text).text
    return any(each[n : n + 6] in left for each in sample.values for n in range(len(each) - 5))


def _draw(form: str, chance: random.Random) -> str:
    if form == "w":
        return "".join(chance.sample(_WORDS, 2))
    if form == "p":
        return f"{chance.choice(_WORDS).title()}{chance.randrange(100)}{chance.choice(['', '!'])}"
    length = form.rstrip("hUb")
    return "".join(chance.choices(_ALPHABETS[form.removeprefix(length)], k=int(length)))


class Question(NamedTuple):
    text: str
    evidence: frozenset[int]
    """The positions of the memories that answer it."""

    def recall(self, found: list[int]) -> float:
        return len(self.evidence.intersection(found)) / len(self.evidence)


class Corpus(NamedTuple):
    """What goes into one database."""

    name: str
    memories: list[Json]
    questions: list[Question]


def software(project: str, kind: str) -> Corpus:
    """`kind` is "questions", or "prompts", which takes in those that relate to no note."""
    data = tomllib.loads(SOFTWARE.read_text(encoding="utf-8"))[project]
    names = list(data["notes"])
    labels = data[kind] | dict.fromkeys(data["unrelated"] if kind == "prompts" else [], ())
    return Corpus(
        project,
        [{"content": note} for note in data["notes"].values()],
        [Question(text, frozenset(map(names.index, notes))) for text, notes in labels.items()],
    )
