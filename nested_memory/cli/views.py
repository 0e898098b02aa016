"""The API's replies as people read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date, datetime
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from nested_memory.cli import output
from nested_memory.model import LAYER_NAMES, short_id
from nested_memory.text.display import (
    EVENT_NAMES,
    by_week,
    counted,
    holds,
    one_line,
    recurrence,
    repetition,
    shown_day,
    trimmed,
    without_layout,
)

if TYPE_CHECKING:
    from rich.tree import Tree

    from nested_memory.api import types


_ROW_CHARACTERS = 400
_LINE_CHARACTERS = 160
_BRANCHES = 25
_FILES = 2

_Link = Literal["sources", "derived"]
_LINKS: dict[_Link, str] = {"sources": "Distilled from", "derived": "Distilled into"}


def added(reply: types.AddReply) -> None:
    output.say(f"Stored {reply['id']} in L{reply['layer']} ({reply['project'] or 'global'})")
    _aside(reply)
    if "similar" in reply:
        output.note("It may outdate these (add --replaces ID to say so):")
        for memory in reply["similar"]:
            output.note(f"  {line(memory)}")


def updated(reply: types.UpdateReply) -> None:
    output.say(line(reply))
    _aside(reply)


def found(reply: types.SearchReply) -> None:
    if "other_projects" in reply and not reply["results"]:
        others = ", ".join(reply["other_projects"])
        output.note(f"No match in this project. Other projects have one: {others}")
        output.note("Add --project all to see it.")
    else:
        _table(reply["results"])


def listed(reply: types.ListReply) -> None:
    _table(reply["results"])
    if reply["next_cursor"]:
        output.note(f"For more, add: --cursor {reply['next_cursor']}")


def detail(memory: types.GetReply, get: Callable[[str], types.GetReply]) -> None:
    from rich.tree import Tree

    output.say(f"{memory['content']}\n")
    facts = {
        **memory,
        "layer": f"L{memory['layer']} {LAYER_NAMES[memory['layer']]}",
        "project": memory.get("project", "global"),
        "tags": ", ".join(memory.get("tags", ())),
        "files": ", ".join(memory.get("files", ())),
        "entities": ", ".join(each["name"] for each in memory.get("entities", ())),
        "before": ", ".join(memory.get("before", ())),
        "unless_ran": ", ".join(memory.get("unless_ran", ())),
        "held": _holds(memory),
        "followed": "",
    }
    for name, value in facts.items():
        if value != "" and name not in ("content", "sources", "derived", "history"):
            output.say(f"{name.replace('_', ' '):<14}{value}")
    for link, title in _LINKS.items():
        if memory[link]:
            output.console().print(
                "", _grow(Tree(title), memory, link, get, depth=len(LAYER_NAMES))
            )
    if memory["history"]:
        output.say("\nHistory")
        for version in memory["history"]:
            output.say(f"  {line(version)}")


def imported_commits(reply: types.ImportGitReply) -> None:
    counts = {"already here": reply["duplicates"], "reverted": reply["reverted"]}
    rest = "".join(f", {n:,} {what}" for what, n in counts.items() if n)
    kept = counted(reply["imported"], "memory", "memories")
    read = counted(reply["commits"], "commit", "commits")
    output.say(f"Imported {kept} from {read}{rest}. Only commits that give a reason are kept.")
    for note in reply["notes"]:
        output.note(note)


def stats(reply: types.StatsReply) -> None:
    def pending(layer: str) -> str:
        if layer not in reply["pending"]:
            return ""
        most = reply["most_pending"][layer]
        rest = reply["pending"][layer] - most
        apart = f", and {rest:,} that count separately" if rest else ""
        return f"{most:,} of {reply['thresholds'][layer]:,}{apart}"

    output.table(
        ("layer", "memories", "pending"),
        [
            (f"L{layer} {LAYER_NAMES[int(layer)]}", f"{n:,}", pending(layer))
            for layer, n in reply["layers"].items()
        ],
    )
    tokens = reply["tokens"]
    output.say(f"\nproject   {reply['project'] or 'none'}")
    output.say(f"worker    {'running' if reply['worker']['alive'] else 'not running'}")
    output.say(f"provider  {reply['provider']}")
    output.say(f"tokens    {tokens['today']:,} of {tokens['daily_budget']:,} today")
    for warning in reply["warnings"]:
        output.say(f"warning   {warning}")


def entities(reply: types.EntitiesReply) -> None:
    if not reply["entities"]:
        output.note("No entities found. A model finds them as it distills notes.")
        return
    output.table(
        ("mentions", "type", "name"),
        [(each["mentions"], each["type"], each["name"]) for each in reply["entities"]],
    )


def _table(memories: Sequence[types.MemoryJson]) -> None:
    if not memories:
        output.note("No memories found.")
        return
    several = len({memory.get("project") for memory in memories}) > 1
    output.table(
        ("id", "layer", "date", "memory"),
        [(*heading(memory), _summary(memory, with_project=several)) for memory in memories],
    )


def _aside(reply: types.WriteReply) -> None:
    if "redacted" in reply:
        output.note(f"Redacted before storing: {', '.join(reply['redacted'])}.")
    if "job_id" in reply:
        output.note(f"Distilling in the background. See: nmem status {reply['job_id']}")
    if "hint" in reply:
        output.note(reply["hint"])
    for warning in reply.get("warnings", ()):
        output.note(warning)


def heading(memory: types.MemoryJson) -> tuple[str, str, str]:
    day = shown_day(datetime.fromisoformat(memory["created_at"]))
    return short_id(memory["id"]), f"L{memory['layer']}", day.isoformat()


def marked(memory: types.MemoryJson, characters: int) -> str:
    marks = [mark for mark in ("pinned", "muted", "stale") if memory.get(mark)]
    if memory.get("pinned_by") == "agent":
        marks[0] = "pinned by an agent"
    if memory["status"] != "current":
        marks.append(memory["status"])
    if "outdated" in memory:
        marks.append(f"outdated: {one_line(memory['outdated'], _LINE_CHARACTERS)}")
    if (hidden := memory.get("hidden")) and not marks:
        marks.append(f"not told: {hidden}")
    if memory.get("times", 0) > 1:
        marks.append(f"{memory['times']} conversations")
    if "before" in memory:
        marks.append(f"before {', '.join(memory['before'])}")
    if "until" in memory:
        marks.append(f"until {memory['until']}")
    if "branch" in memory:
        marks.append(f"on branch {memory['branch']}")
    return "".join(f"({mark}) " for mark in marks) + one_line(memory["content"], characters)


def line(memory: types.MemoryJson, characters: int = _LINE_CHARACTERS) -> str:
    return "  ".join((*heading(memory), marked(memory, characters)))


def _summary(memory: types.MemoryJson, *, with_project: bool) -> str:
    text = marked(memory, _ROW_CHARACTERS) + "".join(f" #{tag}" for tag in memory.get("tags", ()))
    if files := memory.get("files"):
        more = f" and {len(files) - _FILES} more" if len(files) > _FILES else ""
        text += f" [{one_line(', '.join(files[:_FILES]), _LINE_CHARACTERS)}{more}]"
    if with_project:
        text += f" ({memory.get('project', 'global')})"
    if "explain" in memory:
        reasons = ", ".join(f"{name} {share}" for name, share in memory["explain"].items())
        text += f"\nscore {memory['score']}: {reasons}"
    return text


def _grow(
    tree: Tree,
    memory: types.GetReply,
    link: _Link,
    get: Callable[[str], types.GetReply],
    depth: int,
) -> Tree:
    for related in memory[link][:_BRANCHES]:
        branch = tree.add(line(related))
        if depth > 1:
            _grow(branch, get(related["id"]), link, get, depth - 1)
    if len(memory[link]) > _BRANCHES:
        tree.add(f"… and {len(memory[link]) - _BRANCHES:,} more")
    return tree


# The journal, as Markdown that can be pasted into a note.


def journal(reply: types.JournalReply) -> None:
    entries = reply["entries"]
    several = len({each["project"] for each in entries}) > 1
    for n, (day, of_day) in enumerate(groupby(entries, lambda each: _local(each["ended_at"])[:10])):
        output.say("\n" * bool(n) + f"## {date.fromisoformat(day):%A} {day}\n")
        for entry in of_day:
            _entry(entry, with_project=several)
    for exchange in reply.get("exchanges", ()):
        output.say(f"\n### {_local(exchange['created_at'])} ({short_id(exchange['id'])})\n")
        output.say(exchange["content"])
    if not entries:
        output.note("No conversation fits. `nmem capture --all` reads the past ones.")
    if "hint" in reply:
        output.note(reply["hint"])


def _entry(entry: types.EntryJson, *, with_project: bool) -> None:
    project = (entry["project"] or "global").rpartition("/")[2] if with_project else ""
    state = "unfinished" if entry["unfinished"] else ""
    about = [project, entry["branch"], state, entry["conversation"][:13]]
    output.say(f"- {one_line(entry['goal'], _LINE_CHARACTERS)} ({', '.join(filter(None, about))})")
    parts = {
        "Outcome": without_layout(entry["outcome"]),
        "Done": "; ".join(entry["done"]) if entry["unfinished"] else "",
        "Next": entry["next"] if entry["unfinished"] else "",
        "Commits": "; ".join(entry["commits"]),
        "See": ", ".join(entry["references"]),
    }
    for label, part in parts.items():
        if part:
            output.say(f"  - {label}: {trimmed(part, _ROW_CHARACTERS)}")


# What was told, as people read it.


_NONE_YET = "No conversation has started here yet. `nmem doctor` checks the hooks."
_RULES_SHOWN, _BARS = 12, "·▂▃▄▅▆▇█"
_SHORT_LINE = 90
_STEERING = """
To steer, with a memory's id:
  nmem wrong ID   it is wrong
  nmem mute ID    don't tell me this
  nmem edit ID    correct it
  nmem undo       take the last of these back"""


def why(reply: types.WhyReply) -> None:
    conversation = reply["conversation"]
    if conversation is None:
        output.note(_NONE_YET)
        return
    output.say(f"Conversation {conversation['id']}, {_local(conversation['at'])}")
    if conversation["opening"]:
        output.say(f'It began with "{one_line(conversation["opening"], _SHORT_LINE)}"')
    if not reply["events"]:
        output.say("It was told nothing.")
        return
    memories = counted(conversation["memories"], "memory", "memories")
    output.say(f"It was told {memories} in {counted(conversation['chars'], 'character')}.")
    for event in reply["events"]:
        again = f", {event['times']:,} times" if event["times"] > 1 else ""
        whose = ", in a subagent" if event["agent"] and event["event"] != "subagent" else ""
        name, cost = EVENT_NAMES[event["event"]], counted(event["chars"], "character")
        output.say(f"\n{name}{whose}, {_local(event['at'])}{again}: {cost}")
        for line in event["told"]:
            reason = f"{line['reason']} ({counted(line['chars'], 'character')})"
            output.say(f"  {line['id']}  {marked(line, 160)}")
            output.say(f"  {'':{len(line['id'])}}  why: {reason} {_holds(line)}".rstrip())
    output.note(_STEERING)


def conversations(reply: types.ConversationsReply) -> None:
    if not reply["conversations"]:
        output.note(_NONE_YET)
        return
    output.table(
        ("id", "started", "memories", "characters", "began with"),
        [
            (
                each["id"],
                _local(each["at"]),
                each["memories"],
                f"{each['chars']:,}",
                one_line(each["opening"], _SHORT_LINE),
            )
            for each in reply["conversations"]
        ],
    )


def rules(reply: types.RulesReply) -> None:
    if said := [each for each in reply["rules"] if each["said_at"]]:
        output.say("\nWhat you had to say, with the last 12 weeks")
    for rule in said[:_RULES_SHOWN]:
        weeks = by_week(rule["said_at"], date.today())
        plot = "".join(_BARS[min(each, len(_BARS) - 1)] for each in weeks)
        counts = repetition(rule["said_before"], rule["said_since"])
        output.say(f"  {short_id(rule['id'])}  {one_line(rule['content'], _SHORT_LINE)}")
        output.say(f"{'':12}{plot}  {counts}")
    if more := said[_RULES_SHOWN:]:
        output.say(f"  … and {len(more):,} more, in `nmem ui`")


def last_month(reply: types.LastMonthReply) -> None:
    if reply["conversations"]:
        since, cost = _local(reply["since"])[:10], counted(reply["chars"], "character")
        output.say(
            f"\nTold since {since}: {cost} in {counted(reply['conversations'], 'conversation')}"
        )
    for event in reply["events"]:
        times, size = counted(event["times"], "time"), counted(event["chars"], "character")
        output.say(f"  {EVENT_NAMES[event['event']]}: {times}, {size}")
    if reply["most_told"]:
        output.say("\nMost told")
    for told in reply["most_told"]:
        output.say(f"  {_brief(told)} ({counted(told['conversations'], 'conversation')})")
    if reply["lessons"]:
        output.say("\nLearned commands")
    for lesson in reply["lessons"]:
        counts = lesson["failed_before"], lesson["failed_since"], lesson["failed_last_month"]
        output.say(f"  {_brief(lesson)}\n{'':12}{recurrence(*counts)}")


def undone(reply: types.UndoReply) -> None:
    output.say(f'Undid "{reply["undone"]}": {line(reply["memory"])}')


def _holds(memory: types.MemoryJson) -> str:
    if "held" not in memory:
        return ""
    return holds(memory["held"], memory["followed"], has_step="unless_ran" in memory)


def _brief(memory: types.MemoryJson) -> str:
    return f"{short_id(memory['id'])}  {marked(memory, _SHORT_LINE)}"


def _local(when: str) -> str:
    return f"{datetime.fromisoformat(when).astimezone():%Y-%m-%d %H:%M}"
