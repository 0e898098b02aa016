"""Group the commands in `nmem --help` by what the user wants to do."""

from typing import Any

from typer.core import TyperGroup

TOPICS = {
    "Set up": ("setup", "doctor", "demo", "uninstall"),
    "Remember and find": ("add", "search", "list", "show", "entities"),
    "See what Claude is told": ("briefing", "why", "stats", "ui"),
    "Correct": ("review", "edit", "wrong", "mute", "undo", "move", "forget", "projects"),
    "Move and share": ("capture", "import", "export", "backup", "restore", "sync", "share"),
    "Run": ("compress", "enqueue", "jobs", "status", "logs", "worker", "service", "serve"),
}


class ByTopic(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for topic, names in TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl(
                    [(f"{name:9}", self.commands[name].get_short_help_str()) for name in names]
                )
