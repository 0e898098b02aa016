"""What was told, as people read it."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from nested_memory.cli import output, views
from nested_memory.model import short_id
from nested_memory.text.display import counted, one_line
from nested_memory.text.events import EVENT_NAMES, recurrence

if TYPE_CHECKING:
    from nested_memory.api import types

_NONE_YET = "No conversation has started here yet. `nmem doctor` checks the hooks."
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
            output.say(f"  {line['id']}  {views.marked(line, 160)}")
            output.say(f"  {'':{len(line['id'])}}  why: {reason}")
    output.note(_STEERING)


def conversations(reply: types.ConversationsReply) -> None:
    if not reply["conversations"]:
        output.note(_NONE_YET)
        return
    output.table(
        ("id", "last told", "memories", "characters", "began with"),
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
    output.say(f'Undid "{reply["undone"]}": {views.line(reply["memory"])}')


def _brief(memory: types.MemoryJson) -> str:
    return f"{short_id(memory['id'])}  {views.marked(memory, _SHORT_LINE)}"


def _local(when: str) -> str:
    return f"{datetime.fromisoformat(when).astimezone():%Y-%m-%d %H:%M}"
