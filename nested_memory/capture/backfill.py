"""Look over past transcripts before they are captured: whose they are, and what they will cost."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nested_memory import actors, distill, paths, project
from nested_memory.capture import switch, transcripts, withholding
from nested_memory.capture.events import Turn
from nested_memory.capture.sources import Transcript, open_transcript
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.identity import following, naming
from nested_memory.store import captured

_READ_OF_A_TURN = 700
"""About what the model is shown of a long prompt or reply."""


class Survey(NamedTuple):
    path: Path
    project: str
    began: str = ""
    excluded: bool = False
    turns: int = 0
    """Those not yet captured."""
    characters: int = 0


def named(ctx: Context, given: Iterable[Path]) -> list[Survey]:
    """Survey these transcripts, and those in these folders, oldest first."""
    actors.require_user(ctx.actor, "name a transcript as their own")
    files = dict.fromkeys(file for path in given for file in _files(paths.absolute(path)))
    return _oldest_first(_survey(ctx, file, ctx.settings.project) for file in files)


def history(ctx: Context) -> tuple[list[Survey], list[str]]:
    """Survey every host's transcripts, oldest first, and say why any file was passed over."""
    places = {reader.history_folder(): reader.HISTORY for reader in transcripts.READERS}
    if not (files := [file for folder, names in places.items() for file in folder.glob(names)]):
        others = "CLAUDE_CONFIG_DIR, CODEX_HOME and GEMINI_CLI_HOME name other places"
        return [], [f"There is no transcript in {', '.join(map(str, places))}. {others}."]
    surveys, problems = [], []
    for file in sorted(files):
        try:
            surveys.append(_survey(ctx, file, chosen_project=""))
        except NestedMemoryError as error:
            problems.append(str(error))
    return _oldest_first(surveys), problems


def estimate_tokens(surveys: Iterable[Survey]) -> int:
    return sum(distill.estimate_conversation_tokens(each.characters) for each in surveys)


def by_project(surveys: Iterable[Survey]) -> dict[str, list[str]]:
    """Group the transcripts that hold something new: one job's work for each project."""
    paths: dict[str, list[str]] = {}
    for survey in surveys:
        if survey.turns:
            paths.setdefault(survey.project, []).append(str(survey.path))
    return paths


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif found := sorted(path.glob("*.jsonl")):
        yield from found
    else:
        raise InvalidInput(f"{path} holds no .jsonl file. Name a transcript, or pass --all.")


def _survey(ctx: Context, path: Path, chosen_project: str) -> Survey:
    if not os.path.isfile(path):
        raise NestedMemoryError(f"There is no transcript at {path}.")
    with open_transcript(path) as file:
        identified = transcripts.identify(file)
    if identified is None:
        raise InvalidInput(
            f"{path} is not a Claude Code transcript, nor one of Codex or Gemini CLI. "
            "For memories, use `nmem import`."
        )
    folder, began = identified[1]
    found = project.detect(folder) if folder else project.Project(ctx.project)
    name = following.identify(ctx.db, found).names(ctx.db)[0] if folder else ctx.project
    name = naming.resolve(ctx.db, chosen_project, name) if chosen_project else name
    if switch.excludes(replace(ctx, project=name), folder):
        return Survey(path, name, excluded=True)
    withholding.withhold_pauses(ctx.db, path)
    sizes = [
        min(len(turn.text), _READ_OF_A_TURN)
        for turn, _ in Transcript(ctx, path).unread()
        if isinstance(turn, Turn) and not captured.any_known(ctx.db, turn.digests)
    ]
    return Survey(path, name, began, turns=len(sizes), characters=sum(sizes))


def _oldest_first(surveys: Iterable[Survey]) -> list[Survey]:
    return sorted(surveys, key=lambda survey: survey.began)
