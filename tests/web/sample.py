"""Fill a database with sample.toml, dated back from the context's clock."""

import random
import tomllib
from datetime import timedelta
from pathlib import Path

from nested_memory.memories import writing
from nested_memory.model import Entity, Memory
from nested_memory.store import jobs, lineage
from nested_memory.store import memories as memory_store

PROJECT = "github.com/acme/shop"

_SAMPLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def fill(ctx):
    """Returns the sample's memories by key."""
    made = {}
    with ctx.db.transaction():
        for layer, kind in enumerate(("fact", "procedure", "profile"), start=2):
            for entry in _SAMPLE[kind]:
                made[entry["key"]] = _distilled(ctx, layer, entry, made)
        _routine(ctx, evidence_for=made["real-database"])
    return made


def _note(ctx, days_ago, text):
    when = ctx.now() - timedelta(days_ago)
    return writing.write(ctx.db, Memory(content=text, created_at=when, project=PROJECT)).memory


def _distilled(ctx, layer, entry, made):
    sources = [_note(ctx, *note) for note in entry.get("notes", ())]
    sources += [made[key] for key in entry.get("from", ())]
    memory = Memory(
        content=entry["text"],
        created_at=max(source.created_at for source in sources),
        layer=layer,
        project=PROJECT,
        tags=tuple(entry.get("tags", ())),
        importance=0.8,
        origin="model",
        pinned=entry.get("pinned", False),
    )
    memory = writing.add(
        ctx,
        memory,
        replaces=[made[entry["replaces"]].id] if "replaces" in entry else [],
        mentions=[Entity(*each) for each in entry.get("entities", {}).items()],
    ).memory
    _link(ctx, memory, sources)
    return memory


def _routine(ctx, evidence_for):
    """Everyday notes, of which those of the last three days are still pending."""
    dice = random.Random(4)
    for days_ago in range(30):
        number = dice.randint(0, 3) if days_ago % 7 in (4, 5) else dice.randint(6, 17)
        texts = [
            dice.choice(_SAMPLE["routine"]["notes"]).format(
                dice.choice(_SAMPLE["routine"]["areas"])
            )
            for _ in range(number)
        ]
        notes = [_note(ctx, days_ago, text) for text in texts]
        if days_ago >= 3:
            _link(ctx, evidence_for, notes)
        day = ctx.now().astimezone().date() - timedelta(days_ago)
        jobs.add_usage(ctx.db, day, 1, number * dice.randint(500, 900), number * 120)


def _link(ctx, memory, sources):
    ids = [source.id for source in sources]
    lineage.link(ctx.db, memory.id, ids)
    memory_store.update(ctx.db, ids, digested_at=ctx.now(), digested_by="model")
