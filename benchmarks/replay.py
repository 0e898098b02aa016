"""Replay real conversations, and measure what Claude is told and what it needed to be told.

python -m benchmarks.replay REPOSITORY... --needs NEEDS.jsonl [--out FOLDER]
"""

import argparse
import random
import re
import shutil
import statistics
from collections import Counter
from contextlib import closing
from datetime import date
from math import sqrt
from pathlib import Path
from typing import NamedTuple

from benchmarks import checkpoints, conversations
from benchmarks.relay import relay
from benchmarks.support import print_table, write_lines
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import ModelServer

SAMPLE = 100


class Played(NamedTuple):
    conversation: checkpoints.Conversation
    told: list[conversations.Told]
    needs: list[dict]
    """Its rows of needs.jsonl, each with whether it was `met`."""
    tokens: int


def play(stage, source, chosen, needs):
    stage.borrow_history(source.repository, f"https://github.com/{source.name}")
    last = date.fromisoformat(chosen[0].began[:10])
    for conversation in chosen:
        branch = conversation.branch if conversation.branch not in ("", "HEAD") else source.trunk
        commit = source.trunk_before(conversation.began)
        stage.git("checkout", "--quiet", "--force", "-B", source.trunk, commit)
        for other in stage.git("branch", "--format=%(refname:short)").split():
            if branch.startswith(f"{other}/") or other.startswith(f"{branch}/"):
                stage.git("branch", "-D", other)  # Git cannot have both names.
        stage.git("checkout", "--quiet", "-B", branch)
        spent, day = _tokens(stage), date.fromisoformat(conversation.began[:10])
        if day != last:
            stage.work(layers=(1,) if day.isocalendar()[:2] == last.isocalendar()[:2] else (1, 2))
        last, transcript = day, source.transcript(conversation, stage.clone)
        own = [each for each in needs if each["conversation"] == conversation.session]
        told, scored = _converse(stage, conversation.session, transcript, own)
        stage.end(conversation.session, transcript)
        yield Played(conversation, told, scored, _tokens(stage) - spent)


def _converse(stage, session, transcript, needs):
    """Send a conversation's events, and score its needs by what was told in time."""
    told = [stage.send(session, "SessionStart", source="startup")]
    before, up_to = {}, {}
    for step in checkpoints.steps(transcript):
        before.setdefault(step.uuid, len(told))
        if step.event:
            told.append(stage.send(session, step.event, step.about, **step.fields))
        up_to[step.uuid] = len(told)

    def is_met(need, ends):
        heard = told[: ends.get(need["moment"], 1)]
        return _matches(need, [line for each in heard for line in _lines(each.text)])

    return told, [
        each
        | {
            "met": is_met(each, up_to if each["moment"] == each["uuid"] else before),
            "early": is_met(each, before),
        }
        for each in needs
    ]


def score(needs):
    """Return the mean of each fact's share of weight met, weighted by the root of its weight."""
    total, met = Counter(), Counter()
    for each in needs:
        total[each["fact"]] += each["weight"]
        met[each["fact"]] += each["weight"] * each["met"]
    return sum(met[fact] / total[fact] ** 0.5 for fact in total) / sum(map(sqrt, total.values()))


def measure(played):
    prompts = [t for each in played for t in each.told if t.event == "UserPromptSubmit"]
    yield "Conversations; prompts", f"{len(played)}; {len(prompts):,}"
    if needs := [need for each in played for need in each.needs]:
        yield "Needs met", f"{score(needs):.0%}"
        early = [each | {"met": each["early"]} for each in needs]
        yield "Needs met before their prompt was typed", f"{score(early):.0%}"
    for kind in sorted({each["kind"] for each in needs}):
        yield f"Of the kind `{kind}`", _share(e["met"] for e in needs if e["kind"] == kind)
    sizes = [sum(len(t.text) for t in each.told) for each in played]
    yield "Characters told in a conversation, median", f"{statistics.median(sizes):,.0f}"
    yield "Prompts that get a recall", _share(bool(each.text) for each in prompts)
    if any(tokens := [each.tokens for each in played]):
        yield "Tokens for a conversation, mean", f"{statistics.mean(tokens):,.0f}"


def write_out(folder, played, believed):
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
    write_lines(folder / "needs.jsonl", (need for each in played for need in each.needs))
    write_lines(folder / "believed.jsonl", believed)
    recalls = [each for each in events if each["event"] != "SessionStart"]
    lines = [
        each | {"told": line, "briefing": each["told"]}
        for each in events
        if each["event"] == "SessionStart"
        for line in _lines(each["told"])
    ]
    handoffs = [each for each in lines if each["told"] in _handoff(each["briefing"])]
    lines = [each for each in lines if each not in handoffs]
    samples = {"recalls": recalls, "briefing-lines": lines, "handoffs": handoffs}
    for name, population in samples.items():
        sample = random.Random(1).sample(population, min(SAMPLE, len(population)))
        write_lines(
            folder / f"sample-{name}.jsonl",
            ({"n": n} | e | {"briefing": None} for n, e in enumerate(sample, 1)),
        )


def _situation(told, at):
    prompts = [
        (n, each.about[:400]) for n, each in enumerate(told) if each.event == "UserPromptSubmit"
    ]
    if not at:
        return {"prompts_to_come": [text for _, text in prompts[:4]]}
    before = [text for n, text in prompts if n < at]
    return {"earlier_prompts": before[:1] + before[1:][-2:]}


def _handoff(briefing):
    return briefing.partition("## Unfinished work")[2]


def _matches(need, lines):
    return any(all(re.search(key, line, re.I | re.S) for key in need["keys"]) for line in lines)


def _lines(text):
    return [line for line in text.splitlines() if line.startswith("- [")]


def _tokens(stage):
    return stage.ctx.db.value("SELECT sum(input_tokens + output_tokens) FROM usage") or 0


def _share(outcomes):
    outcomes = list(outcomes)
    return f"{sum(outcomes):,} of {len(outcomes):,} ({sum(outcomes) / (len(outcomes) or 1):.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    parser.add_argument("--needs", type=conversations.read_lines, default=[])
    parser.add_argument("--first", type=int, default=0, help="skip so many conversations")
    parser.add_argument("--count", type=int, default=10_000, help="play so many")
    parser.add_argument("--out", type=Path, help="where to write what was told, and the samples")
    parser.add_argument("--relay", type=Path, help="distill with a model that answers here")
    given, git = parser.parse_args(), shutil.which("git")
    played, believed = [], []
    for repository in given.repositories:
        source = checkpoints.Checkpoints(git, repository.resolve())
        chosen = source.conversations()[given.first :][: given.count]
        answers = given.relay and relay(given.relay)
        with closing(ModelServer(answers)) as model, conversations.stage(git) as stage:
            if answers:
                stage.home.use_model(model)
            played += play(stage, source, chosen, given.needs)
            above = memory_store.select(stage.ctx.db, "WHERE layer > 1 ORDER BY seq")
            believed += [each.to_json() for each in above]
    print_table(("Measure", "Result"), measure(played))
    if given.out:
        write_out(given.out, played, believed)


if __name__ == "__main__":
    main()
