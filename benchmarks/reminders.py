"""Measure which calls a reminder would have held in real conversations.

python -m benchmarks.reminders RULES.jsonl REPOSITORY...
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path

from benchmarks import checkpoints, conversations
from benchmarks.support import print_table
from nested_memory import NestedMemory

TERMS = {
    "Run the formatter and the linter": (
        "git commit",
        "mise run fmt && mise run lint",
        "gofmt && golangci-lint",
    ),
    "Run the full unit and integration": (
        "git commit",
        "mise run test:ci",
        "mise run test:integration",
    ),
    "Fetch pull request comments": (
        "gh api */pulls/*/comments",
        "gh api --paginate",
        "gh api *page=*",
    ),
    "Use prek instead": ("pre-commit run",),
    "Tests must pass": ("git commit", "pytest"),
    "Keep plan and design documents": ("git add docs/superpowers",),
    "The agent never merges": ("gh pr merge",),
    "The workspace must build": ("gh pr create", "pnpm build"),
}
"""The `before` and `unless_ran` of each rule that a reminder can know, as a model wrote them. The
others depend on the branch, on what git tracks, or on whether a pull request exists."""


def play(stage, source, rules):
    """Yield the rules that held each call of each conversation, by the call's id."""
    stage.git("init", "--quiet")
    waiting = sorted(rules, key=lambda each: each["since"])
    for conversation in source.conversations():
        held = {}
        for step in checkpoints.steps(source.transcript(conversation, stage.clone)):
            while waiting and waiting[0]["since"] <= step.at:
                add(stage, waiting.pop(0))
            if "tool_name" in step.fields:
                told = stage.send(conversation.session, step.event, **step.fields).text
                if step.event == "PreToolUse" and told:
                    held[step.fields["tool_use_id"]] = told
                    stage.send(conversation.session, step.event, **step.fields)  # The retry.
        yield held


def add(stage, rule):
    before, *unless_ran = terms_of(rule)
    with NestedMemory(project=str(stage.clone)) as memory:
        memory.add(rule["rule"], before=before, unless_ran=unless_ran)


def terms_of(rule):
    return next((each for start, each in TERMS.items() if rule["rule"].startswith(start)), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", type=conversations.read_lines)
    parser.add_argument("repositories", type=Path, nargs="+")
    given, git = parser.parse_args(), shutil.which("git")
    rows, total, counts = [], Counter(), []
    for repository in given.repositories:
        source = checkpoints.Checkpoints(git, repository.resolve())
        rules = [each for each in given.rules if each["repo"] == source.name and terms_of(each)]
        with conversations.stage(git) as stage:
            played = list(play(stage, source, rules))
        counts += map(len, played)
        held = {call: told for each in played for call, told in each.items()}
        for rule in rules:
            rows.append([rule["rule"]])
            for kind in ("violations", "innocent"):
                hits = sum(rule["rule"] in held.get(call, "") for call in rule[kind])
                total.update({kind: hits, f"all {kind}": len(rule[kind])})
                rows[-1].append(f"{hits} of {len(rule[kind])}")
    rows.append(
        ["All", *(f"{total[k]} of {total[f'all {k}']}" for k in ("violations", "innocent"))]
    )
    print_table(("Rule", "Violations held", "Innocent calls held"), rows)
    print(f"Calls held in a conversation, mean: {sum(counts) / len(counts):.2f}")


if __name__ == "__main__":
    main()
