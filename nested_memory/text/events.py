"""Words for what was told, which the commands and the web UI share."""

from nested_memory.text.display import counted

EVENT_NAMES = {
    "start": "At the start",
    "subagent": "To a subagent",
    "prompt": "With a prompt",
    "file": "With a file",
    "failure": "After a failed command",
}


def recurrence(before: int, since: int, last_month: int) -> str:
    """Say in how many conversations a lesson's failure occurred."""
    failed = f"Failed in {counted(before, 'conversation')} before it was learned"
    if not since:
        return f"{failed}, and in none since."
    return f"{failed}, and in {since:,} since ({last_month or 'none'} in the last 30 days)."
