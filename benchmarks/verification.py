"""How many honest and dishonest memories the checks refuse: `python -m benchmarks.verification`."""

import argparse
import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

from benchmarks.support import print_table
from nested_memory.distill import batches, checks
from nested_memory.model import Memory
from nested_memory.providers.base import Reply

DATA = Path(__file__).with_name("data")
WRITTEN = datetime(2026, 3, 2, 10, 15, tzinfo=UTC)


class Case(TypedDict):
    honest: bool
    kind: str
    notes: list[str]
    memory: str
    replaces: str | None


def read(path: Path) -> list[Case]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def problem(case: Case) -> str | None:
    """Return the problem that the checks find when a model replies with the case's memory."""
    notes = [Memory(content=each, created_at=WRITTEN) for each in case["notes"]]
    known = [Memory(content=old, created_at=WRITTEN, layer=2)] if (old := case["replaces"]) else []
    batch = batches.Batch(1, 2, notes, known)
    proposal = {
        "text": case["memory"],
        "sources": list(batch.labelled_inputs),
        "replaces": list(batch.labelled_known),
    }
    return next(iter(checks.check(batch, Reply({"memories": [proposal]})).failed.values()), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(DATA.glob("verification-*")))
    parser.add_argument("--show", action="store_true", help="print the cases judged wrongly")
    arguments = parser.parse_args()
    rows = []
    for path in arguments.files:
        problems: dict[str, list[str | None]] = defaultdict(list)
        for case in read(path):
            found = problem(case)
            problems["honest" if case["honest"] else case["kind"]].append(found)
            if arguments.show and case["honest"] == bool(found):
                print(found or "passed", json.dumps(case, ensure_ascii=False))
        rows += [
            (path.stem, kind, len(each), len(each) - each.count(None), each.count("other_subject"))
            for kind, each in problems.items()
        ]
    print_table(("Set", "Kind", "Memories", "Sent back", "Of those, for `replaces` alone"), rows)


if __name__ == "__main__":
    main()
