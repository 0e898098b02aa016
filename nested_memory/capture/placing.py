"""Follow a conversation from folder to folder: each exchange belongs where it was typed."""

import os
from dataclasses import replace

from nested_memory import project
from nested_memory.capture import switch, withholding
from nested_memory.capture.exchanges import Exchange
from nested_memory.context import Context
from nested_memory.entering import enter_project


class Places:
    """The projects of one conversation's folders. That of the job serves where none is known."""

    def __init__(self, ctx: Context, launched: str, *, is_named: bool) -> None:
        self._ctx = ctx
        self._launched = launched
        self._is_named = is_named
        self._known: dict[str, Context | None] = {}

    def admit(self, exchange: Exchange) -> Context | None:
        """Return the exchange's context. What of it lies in an excluded folder is withheld."""
        excluded = [turn for turn in exchange.turns if self.of(turn.folder) is None]
        exchange.work = [each for each in exchange.work if self.of(each.folder)]
        withholding.withhold(self._ctx.db, excluded)
        said = exchange.prompts or exchange.turns
        return self.of(said[-1].folder if said else "")

    def of(self, folder: str) -> Context | None:
        """Return the context of a folder, or None if it is excluded."""
        if folder not in self._known:
            ctx = self._ctx
            if os.path.isdir(folder) and not self._is_named:
                unnamed = replace(ctx, settings=replace(ctx.settings, project=""))
                ctx = enter_project(unnamed, project.folder_in_use(self._launched, folder))
            self._known[folder] = None if switch.excludes(ctx, folder) else ctx
        return self._known[folder]
