"""Count the secrets that are left and the plain texts changed: `python -m benchmarks.redaction`.

Files given as arguments are taken as plain text, and each line of theirs that changes is counted.
"""

import argparse
from pathlib import Path

from benchmarks.support import print_table
from nested_memory.text.secrets import MARK, redact
from scripts.harness.samples import LOOK_ALIKES, SECRETS, leaks, samples

DRAWS = 20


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
