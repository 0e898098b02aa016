"""Count the secrets that are left and the plain texts changed: `python -m benchmarks.redaction`.

Files given as arguments are taken as plain text, and each line of theirs that changes is counted.
"""

import argparse
import random
import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.support import print_table
from nested_memory.text.redaction import MARK, redact

DATA = Path(__file__).with_name("data")
SECRETS, LOOK_ALIKES = DATA / "secret-forms.txt", DATA / "secret-look-alikes.txt"
DRAWS = 20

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


def _changed_lines(text: str) -> list[str]:
    return [line for line in redact(text).text.splitlines() if MARK in line and line not in text]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true", help="print what was missed or changed")
    arguments = parser.parse_args()
    secrets, plain = (
        [each for seed in range(DRAWS) for each in samples(path, seed)]
        for path in (SECRETS, LOOK_ALIKES)
    )
    missed = [each.text for each in secrets if leaks(each)]
    changed = [each.text for each in plain if redact(each.text).kinds]
    rows = [
        ("Secrets left", len(missed), len(secrets)),
        ("Look-alikes changed", len(changed), len(plain)),
    ]
    if texts := [each.read_text("utf-8", "replace") for each in arguments.files]:
        lines = [line for each in texts for line in _changed_lines(each)]
        rows.append(("Lines of the files changed", len(lines), sum(t.count("\n") for t in texts)))
        changed += lines
    if arguments.show:
        print(*(repr(each[:200]) for each in dict.fromkeys([*missed, *changed])), sep="\n")
    print_table(("Measure", "Count", "Of"), rows)


if __name__ == "__main__":
    main()
