"""Replay real conversations, and measure what Claude is told.

python -m benchmarks.replay ENTIRE_CLI_REPOSITORY LABELS.jsonl [--out FOLDER]
"""

import argparse
import random
import re
import shutil
import statistics
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import checkpoints, commands, conversations
from benchmarks.relay import relay
from benchmarks.support import print_table, write_lines
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import ModelServer

SAMPLE = 100


class Played(NamedTuple):
    conversation: checkpoints.Conversation
    told: list[conversations.Told]
    labels: list[dict]
    """Its labelled utterances, each with its time and the lines that were told before it."""
    tokens: int
    failures: dict[str, bool]
    """Whether it was warned of each way in which its commands failed."""


def play(stage, source, chosen, labels):
    stage.borrow_history(source.repository, "https://github.com/entireio/cli")
    day = None
    for conversation in chosen:
        branch = conversation.branch if conversation.branch not in ("", "HEAD") else "main"
        commit = source.main_before(conversation.began)
        stage.git("checkout", "--quiet", "--force", "-B", "main", commit)
        for other in stage.git("branch", "--format=%(refname:short)").split():
            if branch.startswith(f"{other}/") or other.startswith(f"{branch}/"):
                stage.git("branch", "-D", other)  # Git cannot have both names.
        stage.git("checkout", "--quiet", "-B", branch)
        if day != (day := conversation.began[:10]):
            stage.work(compress=True)
        yield _play_one(stage, conversation, source.transcript(conversation, stage.clone), labels)
    stage.work(compress=True)


def _play_one(stage, conversation, transcript, labels):
    session, labelled = conversation.session, []
    told = [stage.send(session, "SessionStart", source="startup")]
    for step in checkpoints.steps(transcript):
        if step.event:
            told.append(stage.send(session, step.event, step.about, **step.fields))
        if step.uuid in labels:
            before = told[:-1] if step.event else told
            at = re.search(rf'^(?=.*"uuid":"{step.uuid}").*"timestamp":"(.*?)"', transcript, re.M)
            lines = [line for each in before for line in _lines(each.text)]
            labelled.append(labels[step.uuid] | {"at": at[1], "lines": lines})
    failures = commands.failures_in(stage.ctx, transcript, told[0].text)
    spent = _tokens(stage)
    stage.end(session, transcript)
    return Played(conversation, told, labelled, _tokens(stage) - spent, failures)


def measure(stage, played):
    prompts = [t for each in played for t in each.told if t.event == "UserPromptSubmit"]
    labels = [label for each in played for label in each.labels]
    repeats = [each for each in labels if each.get("repeats") in {x["uuid"] for x in labels}]
    yield "Conversations; prompts", f"{len(played)}; {len(prompts):,}"
    sizes = [sum(len(t.text) for t in each.told) for each in played]
    yield "Characters told in a conversation, median", f"{statistics.median(sizes):,.0f}"
    yield "Prompts that get a recall", _share(bool(each.text) for each in prompts)
    yield "Follow-ups on a branch that get the handoff", _share(_handoffs(played, on_main=False))
    yield "The same on main", _share(_handoffs(played, on_main=True))
    yield "Repeats known beforehand", _share(_matches(each, each["lines"]) for each in repeats)
    warned = commands.warned(each.failures for each in played)
    yield "Recurring failed commands warned of beforehand", _share(warned)
    facts = [each for each in _memories(stage) if each.layer == 2]
    if tokens := [each.tokens for each in played if any(x.tokens for x in played)]:
        lasting = [each for each in labels if each["label"] == "lasting"]
        texts = [each.content for each in facts]
        yield "Lasting utterances that became facts", _share(_matches(e, texts) for e in lasting)
        yield "Tokens for a conversation, median", f"{statistics.median(tokens):,.0f}"
        yield "Facts made", len(facts)
    else:
        kinds = [_label_of(stage, each, labels) for each in facts if each.origin == "conversation"]
        scored = (kind == "lasting" for kind in kinds if kind != "unsure")
        yield "Facts made of typed text that are lasting", _share(scored)


def write_out(folder, stage, played):
    """Write all that was told and believed, and the seeded samples for a judge."""
    folder.mkdir(parents=True, exist_ok=True)
    events = [
        {"branch": each.conversation.branch, "date": each.conversation.began[:10]}
        | _situation(each.told, at)
        | {"event": told.event, "about": told.about[:1_500], "told": told.text}
        for each in played
        for at, told in enumerate(each.told)
        if told.text
    ]
    write_lines(folder / "told.jsonl", events)
    believed = (each.to_json() for each in _memories(stage) if each.layer > 1)
    write_lines(folder / "believed.jsonl", believed)
    recalls = [each for each in events if each["event"] != "SessionStart"]
    lines = [
        each | {"told": line}
        for each in events
        if each["event"] == "SessionStart"
        for line in _lines(each["told"])
    ]
    for name, population in (("recalls", recalls), ("briefing-lines", lines)):
        sample = random.Random(1).sample(population, min(SAMPLE, len(population)))
        write_lines(
            folder / f"sample-{name}.jsonl", ({"n": n} | e for n, e in enumerate(sample, 1))
        )


def _situation(told, at):
    prompts = [
        (n, each.about[:400]) for n, each in enumerate(told) if each.event == "UserPromptSubmit"
    ]
    if not at:
        return {"prompts_to_come": [text for _, text in prompts[:4]]}
    before = [text for n, text in prompts if n < at]
    return {"earlier_prompts": before[:1] + before[1:][-2:]}


def _handoffs(played, *, on_main):
    seen = set()
    for each in played:
        branch = each.conversation.branch
        if branch in seen and (branch == "main") == on_main:
            yield "## How the last conversation" in each.told[0].text
        seen.add(branch)


def _label_of(stage, fact, labels):
    """Return the label of the utterance that a fact quotes: one in its source with its subject."""
    for source in lineage.sources(stage.ctx.db, fact.id):
        for label in labels:
            said_by_then = label["at"][:19] <= source.created_at.isoformat()[:19]
            if label["conversation"] == source.conversation and said_by_then:
                quoted = any(re.search(key, fact.content, re.I) for key in label["keys"])
                if quoted and _matches(label, [source.prompt]):
                    return label["label"]
    return "one-off"


def _matches(label, lines):
    return any(all(re.search(key, line, re.I | re.S) for key in label["keys"]) for line in lines)


def _lines(text):
    return [line for line in text.splitlines() if line.startswith("- [")]


def _memories(stage):
    return memory_store.select(stage.ctx.db, "WHERE layer > 1 ORDER BY seq")


def _tokens(stage):
    return stage.ctx.db.value("SELECT sum(input_tokens + output_tokens) FROM usage") or 0


def _share(outcomes):
    outcomes = list(outcomes)
    return f"{sum(outcomes):,} of {len(outcomes):,} ({sum(outcomes) / (len(outcomes) or 1):.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--first", type=int, default=0, help="skip so many conversations")
    parser.add_argument("--count", type=int, default=10_000, help="play so many")
    parser.add_argument("--out", type=Path, help="where to write what was told, and the samples")
    parser.add_argument(
        "--relay", type=Path, help="distill with a model that answers in this folder"
    )
    given = parser.parse_args()
    git = shutil.which("git")
    source = checkpoints.Checkpoints(git, given.repository.resolve())
    chosen = source.conversations()[given.first :][: given.count]
    labels = {each["uuid"]: each for each in conversations.read_lines(given.labels)}
    with closing(ModelServer(given.relay and relay(given.relay))) as model:
        environment = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": model.url}
        with conversations.stage(git, environment if given.relay else {}) as stage:
            played = list(play(stage, source, chosen, labels))
            print_table(("Measure", "Result"), measure(stage, played))
            if given.out:
                write_out(given.out, stage, played)


if __name__ == "__main__":
    main()
