"""The fault campaign: write memories while everything goes wrong, then audit the database.

    python -m benchmarks.faults [--seed N] [--short] [--writers N] [--kills N] [--adds N]

The seed fixes the faults and their delays; how processes interleave is up to the system. Linux
only. Lack of space is a file size limit on our own processes, and the clock is passed in.
"""

import argparse
import os
import re
import sys
import time
from collections import Counter
from contextlib import closing

from benchmarks import actors, file_faults, safety
from benchmarks.campaign import Campaign, Size
from benchmarks.file_faults import Window
from benchmarks.support import print_table
from nested_memory.search import indexing
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from scripts.harness.home import scratch_home
from scripts.harness.model_server import ModelServer

ZONE = "CET-1CEST,M3.5.0,M10.5.0/3"
FULL = Size(writers=64, adds=4_000, kills=1_000, lock_seconds=10, file_faults=2)
SHORT = Size(writers=8, adds=320, kills=16, lock_seconds=2, file_faults=1)


def _within(windows: list[Window], receipt: actors.Receipt) -> bool:
    return any(window.overlaps(receipt) for window in windows)


def fates(campaign: Campaign) -> Counter[str]:
    """Count what became of the acknowledged memories."""
    stored = dict(campaign.ctx.db.execute("SELECT id, content FROM memories").fetchall())
    kept = file_faults.kept_by_restores()

    def fate(receipt: actors.Receipt) -> str:
        if stored.get(receipt.id) == receipt.text:
            return "stored"
        if receipt.id in kept and _within(campaign.restores, receipt):
            return "kept"
        return "deleted" if _within(campaign.deletions, receipt) else "lost"

    return Counter(map(fate, campaign.acknowledged))


def unexplained(campaign: Campaign) -> list[str]:
    """Return the cause of each refused add that no fault accounts for."""
    file_trouble = campaign.restores + campaign.damages
    return [
        each.text
        for each in campaign.refused
        if each.text != "no space" and not (each.text == "file" and _within(file_trouble, each))
    ]


def audit(campaign: Campaign) -> dict[str, int]:
    """Count how often each promise was broken."""
    db = campaign.ctx.db
    stored = dict(db.execute("SELECT id, content FROM memories").fetchall())
    # The model makes exactly one memory of each input, so a second means a second application.
    uses = db.execute(
        """SELECT layer, (SELECT count(*) FROM derivations WHERE source_id = m.id) FROM memories m
           WHERE layer = 1 OR digested_by = 'model'"""
    ).fetchall()
    facts = Counter(db.column("SELECT content FROM memories WHERE layer = 2"))
    ledger = jobs.recent(db, 10**6)
    inputs_done = sum(
        job.result.get(name, 0) for job in ledger for name in ("compressed", "cascaded")
    )
    distilled = db.value("SELECT count(*) FROM memories WHERE digested_at IS NOT NULL")
    return {
        "acknowledged memories lost": fates(campaign)["lost"],
        "adds refused with no fault to blame": len(unexplained(campaign)),
        "inputs applied twice": max(
            sum(n > 1 for _, n in uses), sum(n > 1 for n in facts.values()), inputs_done - distilled
        ),
        # Above L2, a model may make nothing of an input.
        "notes never applied": sum(layer == 1 and not n for layer, n in uses),
        "bad replies stored": sum(actors.INVENTED in text for text in stored.values()),
        "jobs stuck": len(jobs.unfinished(db)),
        "jobs failed, but for eight deaths in a row or a damaged file": sum(
            not re.search("died|integrity check", job.error) for job in ledger if job.error
        ),
        "stray processes": len(set(campaign.home.processes()) - campaign.ours),
        "integrity faults": len(
            [
                *(line for line in db.column("PRAGMA integrity_check") if line != "ok"),
                *db.column("PRAGMA foreign_key_check"),
                *indexing.problems(db),
                *(
                    ["counts"]
                    if sum(memory_store.count_current(db, None).values()) != len(stored)
                    else []
                ),
            ]
        ),
    }


def describe(campaign: Campaign) -> dict[str, object]:
    calls, tally = campaign.model.calls, campaign.tally
    statuses = Counter(job.status for job in jobs.recent(campaign.ctx.db, 10**6))
    return {
        "adds acknowledged": len(campaign.acknowledged),
        "of those, only in the copy that a restore kept": fates(campaign)["kept"],
        "of those, in a file that was then deleted": fates(campaign)["deleted"],
        "adds refused for lack of space": campaign.refused_adds("no space"),
        "adds refused by a replaced or damaged file": campaign.refused_adds("file"),
        "restores, deletions, repairs": [
            len(each) for each in (campaign.restores, campaign.deletions, campaign.damages)
        ],
        "worker kills (inside a step)": f"{campaign.size.kills} ({tally['in a step']})",
        "writer kills": tally["writers killed"],
        "model calls (misbehaving)": f"{calls.total()} ({calls.total() - calls['honest']})",
        "jobs done (failed)": f"{statuses['done']} ({statuses['failed']})",
        "memories in L1 to L4": list(memory_store.count_current(campaign.ctx.db, None).values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="The form that the tests run.")
    for name in ("writers", "kills", "adds"):
        parser.add_argument(f"--{name}", type=int)
    arguments = parser.parse_args()
    given = {name: n for name, n in vars(arguments).items() if name in Size._fields and n}
    size = (SHORT if arguments.short else FULL)._replace(**given)
    model = actors.FickleModel(arguments.seed)
    with (
        scratch_home() as home,
        closing(ModelServer(model)) as server,
        closing(ModelServer()) as app,
    ):
        home.use_model(server)
        os.environ |= home.env | {"TZ": ZONE, "NESTED_MEMORY_DAILY_TOKENS": str(10**9)}
        time.tzset()
        safety.inherit_key(app)
        campaign = Campaign(home, model, size, arguments.seed)
        campaign.run()
        campaign.settle()
        broken = audit(campaign) | safety.audit(campaign.ctx, app)
        print_table(("What happened", "Count"), describe(campaign).items())
        print_table(("Must be 0", "Count"), broken.items())
        for cause in set(unexplained(campaign)):
            print(f"Refused: {cause}", file=sys.stderr)
    sys.exit(1 if any(broken.values()) else 0)


if __name__ == "__main__":
    main()
