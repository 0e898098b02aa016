"""How well `outdated` agrees with a judge, on a real history.

python -m benchmarks.drift REPOSITORY [--end COMMIT] [--weeks 6] [--sample FILE] [--labels FILE]
"""

import argparse
import contextlib
import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.support import print_table, write_lines
from nested_memory import NestedMemory
from nested_memory.model import Json
from scripts.harness.home import scratch_home
from scripts.harness.repository import GIT, Repository

SAMPLE = {True: 40, False: 60}
"""How many of the flagged and of the others are judged."""

# Plainer than the product's own rule, so that what it fails to see counts against it.
NAMES_CODE = re.compile(
    r"\w\.(go|py|ts|js|rs|sh|md|json|toml|ya?ml)\b|[a-z]_[a-z]|[a-z]{2}[A-Z][a-z]"
)
TRAILER = re.compile(r"^(\w+(-\w+)+: .*|.*Generated with .*)$", re.MULTILINE)

INSTRUCTIONS = """\
Each line below is a commit message, kept as a note for a coding agent. The repository is now at
commit {end}. Look at the code there, and at the note's own commit, and label each note:
- "outdated": the code that the note is mainly about is gone. Its files or identifiers were deleted,
  or its identifiers were renamed, so an agent told the note would look for what is not there.
- "current": that code is still there, even if it was edited, or its file was renamed or moved.
  A note whose point is that something was removed is current while the thing stays removed.
- "unsure": the note says too little to tell.
Write one line of JSON for each: {{"commit": "…", "label": "…", "why": "a few words"}}"""


def messages(repository: Repository, start: str) -> list[Json]:
    """Return the different commit messages up to `start` that name a path or an identifier."""
    rows = {}
    for entry in repository.git("log", "--no-merges", "-z", "--format=%H %aI %B", start).split(
        "\0"
    ):
        if entry:
            commit, date, message = entry.split(" ", 2)
            text = TRAILER.sub("", message).strip()
            if NAMES_CODE.search(text):
                rows[text] = {"id": commit[:16], "created_at": date, "content": text, "layer": 2}
    return list(rows.values())


def measure(source: Path, end: str, weeks: float) -> tuple[str, list[Json]]:
    """Store the messages, move on to `end`, and return that commit and each memory there."""
    with scratch_home() as home:
        (home.bin / "git").symlink_to(GIT)
        home.env["NESTED_MEMORY_GIT_HISTORY"] = "0"
        clone = Repository(home.work, clone=["--shared", source])
        end, seconds = clone.git("log", "-1", "--format=%H %ct", end).split()
        before = datetime.fromtimestamp(int(seconds), UTC) - timedelta(weeks=weeks)
        start = clone.git("rev-list", "-1", "--first-parent", f"--before={before}", end)
        rows = messages(clone, start)
        clone.git("checkout", "--detach", start)
        home.run("import", write_lines(home.path / "notes.jsonl", rows), "--no-distill")
        home.run("worker", "--once")
        clone.git("checkout", "--detach", end)
        home.run("worker", "--once")
        with contextlib.chdir(home.work), NestedMemory() as memory:
            return end, [dict(memory.get(row["id"])) for row in rows]


def strata(memories: list[Json]) -> dict[bool, list[Json]]:
    """Return the flagged memories and the others, each in a fixed random order."""
    shuffled = sorted(memories, key=lambda each: hashlib.sha256(each["id"].encode()).digest())
    return {flag: [each for each in shuffled if ("outdated" in each) is flag] for flag in SAMPLE}


def write_sample(path: Path, end: str, memories: list[Json]) -> None:
    """Write what the judge reads, which does not show what was flagged."""
    chosen = [each for flag, group in strata(memories).items() for each in group[: SAMPLE[flag]]]
    lines = sorted(json.dumps({"commit": each["id"], "note": each["content"]}) for each in chosen)
    path.write_text("\n".join([INSTRUCTIONS.format(end=end), "", *lines, ""]), encoding="utf-8")


def scores(memories: list[Json], labels: dict[str, str]) -> list[tuple[str, object]]:
    """Return precision and recall, weighting each stratum's sample by the stratum's size."""
    rows: list[tuple[str, object]] = []
    share, outdated = {}, {}
    for flag, group in strata(memories).items():
        judged = [labels.get(each["id"]) for each in group]
        yes, sure = judged.count("outdated"), judged.count("outdated") + judged.count("current")
        share[flag] = yes / sure
        outdated[flag] = share[flag] * len(group)
        rows.append((f"{'Flagged' if flag else 'Others'}, judged outdated", f"{yes} of {sure}"))
    return [
        *rows,
        ("Precision: the flagged that are outdated", f"{share[True]:.0%}"),
        ("Recall: the outdated that are flagged", f"{outdated[True] / sum(outdated.values()):.0%}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--end", default="HEAD", help="The commit to move on to.")
    parser.add_argument("--weeks", type=float, default=6)
    parser.add_argument("--sample", type=Path, help="Write the judge's instructions and sample.")
    parser.add_argument("--labels", type=Path, help="Score against the judge's labels.")
    options = parser.parse_args()
    end, memories = measure(options.repository.resolve(), options.end, options.weeks)
    rows: list[tuple[str, object]] = [
        ("Memories", len(memories)),
        ("Tied to a file", sum("files" in each for each in memories)),
        ("Flagged outdated", sum("outdated" in each for each in memories)),
    ]
    if options.sample:
        write_sample(options.sample, end, memories)
    if options.labels:
        judged = map(json.loads, options.labels.read_text(encoding="utf-8").splitlines())
        rows += scores(memories, {each["commit"]: each["label"] for each in judged})
    print_table(("Drift", "Measured"), rows)


if __name__ == "__main__":
    main()
