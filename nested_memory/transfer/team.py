"""Share chosen memories with a team, as the rules and skills that Claude Code already loads."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import yaml
from pydantic import BaseModel

from nested_memory import paths
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.memories import visibility, writing
from nested_memory.memories.visibility import Seen
from nested_memory.memories.writing import Passage
from nested_memory.model import GLOBAL, TEAM_SOURCE, Json, Memory, short_id
from nested_memory.repository import git
from nested_memory.repository.checkout import Checkout
from nested_memory.repository.symbols import why_outdated
from nested_memory.repository.tree import Tree
from nested_memory.store import anchors, lineage, review, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.anchors import Anchor
from nested_memory.text.display import one_line, visible
from nested_memory.text.secrets import redact
from nested_memory.text.terms import fold

# Read and write the shared files: Markdown, with the memory's id in the front matter.


Kind = Literal["rule", "skill"]

KEY = "nested-memory"
"""The key in the front matter that marks a file as shared from a memory."""
FOLDERS: dict[Kind, str] = {"rule": ".claude/rules", "skill": ".claude/skills"}

_PATTERNS: dict[Kind, str] = {"rule": "**/*.md", "skill": "*/SKILL.md"}
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_COMMENT = re.compile(r"""^[^'"\n]*(?<!\S)#""", re.MULTILINE)
_MAX_BYTES = 1_000_000


class Mark(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """What the front matter says under our key."""

    id: str
    checksum: str = ""
    """Of the rest of the file as it was written, to tell whether a person has edited it."""
    files: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class SharedFile:
    path: str
    """From the repository's root, with forward slashes."""
    kind: Kind
    mark: Mark | None
    """None if the front matter names us but cannot be read."""
    body: str = ""
    edited: bool = True


def render(settings: Json, body: str, mark: Mark) -> str:
    """Return a file's text. `settings` is the part of the front matter that Claude Code reads."""
    signed = mark.model_copy(update={"checksum": _checksum(settings, body)})
    front = settings | {KEY: signed.model_dump(mode="json", exclude_defaults=True)}
    return _with_front_matter(front, body)


def _with_front_matter(front: Json, body: str) -> str:
    dumped = yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=9_999)
    return f"---\n{dumped}---\n\n{body}\n"


def scan(root: Path) -> Iterator[SharedFile]:
    """Yield the repository's shared files. Rules and skills that people wrote are left out."""
    for kind, folder in FOLDERS.items():
        for path in sorted((root / folder).glob(_PATTERNS[kind])):
            if shared := read_shared(root, path, kind):
                yield shared


def read_shared(root: Path, path: Path, kind: Kind) -> SharedFile | None:
    if not (path.is_file() and path.resolve().is_relative_to(root)):
        return None
    with path.open("rb") as file:
        text = re.sub(r"\r\n?", "\n", paths.decode(file.read(_MAX_BYTES), "replace"))
    front = _FRONT_MATTER.match(text)
    if not (front and re.search(f"^{KEY}:", front[1], re.MULTILINE)):
        return None
    name, body = path.relative_to(root).as_posix(), text[front.end() :].strip()
    try:
        settings = yaml.safe_load(front[1])
        mark = Mark.model_validate(settings.pop(KEY))
        # We write no comments, and the checksum cannot see one.
        edited = mark.checksum != _checksum(settings, body) or bool(_COMMENT.search(front[1]))
        return SharedFile(name, kind, mark, body, edited)
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return SharedFile(name, kind, None)


def _write_file(root: Path, path: str, text: str, *, new: bool) -> None:
    target = root / path
    if not target.resolve().is_relative_to(root):
        raise NestedMemoryError(f"{path} leads out of the repository through a link.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("x" if new else "w", encoding="utf-8", newline="\n") as file:
        file.write(text)


def _remove_file(root: Path, file: SharedFile) -> None:
    """Delete the file, and a skill's folder if nothing else is in it."""
    target = root / file.path
    target.unlink()
    if file.kind == "skill" and not any(target.parent.iterdir()):
        target.parent.rmdir()


def _checksum(settings: Json, body: str) -> str:
    """Digest what a file says. Line endings, wrapping and YAML quotes make no difference."""
    said = json.dumps([settings, body.split()], sort_keys=True)
    return hashlib.sha256(said.encode()).hexdigest()[:12]


# Word a memory as a rule or a skill that is fit to leave this machine.


KINDS: dict[int, Kind] = {2: "rule", 3: "skill"}
"""What a memory of each layer becomes. Notes and the profile are never shared."""

_NAME_WORDS = 6
_NAME_LENGTH = 48
_DESCRIPTION_LENGTH = 200
_HOMES = r"(?:/var|/usr)?/home|(?:(?:/mnt)?/[a-z])?/Users|/?[A-Za-z]:[\\/]+Users"
_ANY_HOME = rf"(?:\bfile://|(?<![\w./~-]))(?:{_HOMES})[\\/]+[^\s\\/`'\"]*[\w-]"
_CODE = r"(```.*?```|`[^`\n]*`)"


class Draft(NamedTuple):
    """A memory as it would be shared."""

    memory_id: str
    kind: Kind
    body: str
    files: tuple[str, ...]
    symbols: tuple[str, ...]


def draft(root: Path, memory: Seen, symbols: tuple[str, ...]) -> Draft:
    body = memory.content
    for old, new in memory.moved:
        body = re.sub(rf"(?<![\w./-]){re.escape(old)}(?![\w/-])", new.replace("\\", r"\\"), body)
    present = tuple(path for path in memory.files if _path_exists(root, path))
    return Draft(memory.id, _kind(memory), _fit_to_share(body, root), present, symbols)


def _kind(memory: Memory) -> Kind:
    """Return the kind of file. A lesson or a habit is a line to keep in mind, and so a rule."""
    return "rule" if memory.kind in ("lesson", "habit") else KINDS[memory.layer]


def _path_exists(root: Path, path: str) -> bool:
    """Return whether the worktree has this path, which may come from anybody's file."""
    try:
        return (root / path).resolve(strict=True).is_relative_to(root)
    except (OSError, ValueError, RuntimeError):
        return False


def text_of(root: Path, draft: Draft, path: str) -> str:
    """Return the whole text of the draft's file at `path`."""
    settings: Json = {}
    if draft.kind == "skill":
        description = one_line(draft.body, _DESCRIPTION_LENGTH)
        settings = {"name": Path(path).parent.name, "description": description}
    elif draft.files:
        settings = {"paths": [_pattern(root, each) for each in draft.files]}
    mark = Mark(id=draft.memory_id, files=draft.files, symbols=draft.symbols)
    return render(settings, draft.body, mark)


def free_paths(root: Path, draft: Draft) -> Iterator[str]:
    """Yield paths that are named after the draft's first words, and that nothing has yet."""
    stem = _stem(draft.kind, draft.body) or f"{draft.kind}-{short_id(draft.memory_id)}".rstrip("-")
    for number in count(1):
        place = f"{FOLDERS[draft.kind]}/{stem}{f'-{number}' if number > 1 else ''}"
        place += ".md" if draft.kind == "rule" else ""
        if not ((root / place).exists() or (root / place).is_symlink()):
            yield place if draft.kind == "rule" else f"{place}/SKILL.md"


def _stem(kind: Kind, body: str) -> str:
    """Return a name made of a text's first words. A skill's must be ASCII, so it may get none."""
    stem = "-".join(_words(body)[:_NAME_WORDS])[:_NAME_LENGTH].rstrip("-")
    return stem if kind == "rule" or stem.isascii() else ""


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text).lower().replace("'", ""))


def _is_misnamed(file: SharedFile, new: Draft) -> bool:
    """Tell whether the name that we gave a file has words that its new text lacks."""
    is_reworded = file.mark and file.mark.id != new.memory_id
    stem = _stem(file.kind, file.body) if is_reworded else ""
    return bool(stem) and f"/{stem}" in file.path and not {*stem.split("-")} <= {*_words(new.body)}


def _pattern(root: Path, path: str) -> str:
    literal = re.sub(r"([\[\]*?\\])", r"\\\1", path)
    literal = re.sub("[{},]", "?", literal)  # These would split the pattern into several.
    return f"{literal}/**" if (root / path).is_dir() else literal


def _fit_to_share(text: str, root: Path) -> str:
    return visible(_as_plain_text(_without_local_paths(redact(text).text, root)).strip())


def _without_local_paths(text: str, root: Path) -> str:
    """Make paths in the repository relative, and start those in a home folder with `~`."""
    text = re.sub(rf"(?<![\w.-]){re.escape(str(root))}[\\/](?=\w|\.\w)", "", text)
    for folder, short in ((root, "."), (Path.home(), "~")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w.-]){re.escape(str(folder))}(?![\w-])", short, text)
    return re.sub(_ANY_HOME, "~", text)


def _as_plain_text(text: str) -> str:
    """Keep Claude Code from importing an `@path` or running a command marked with `!`."""
    parts = re.split(_CODE, text, flags=re.DOTALL)
    parts[::2] = (re.sub(r"(?<!\S)@[^\s`]*[\w/]", r"`\g<0>`", prose) for prose in parts[::2])
    return "".join(parts).replace("!`", "! `").replace("```!", "``` !")


# Find the shared files that are out of date, from the memories behind them or from the code.


Problem = Literal["superseded", "forgotten", "outdated", "moved", "unreadable"]


class Finding(NamedTuple):
    file: SharedFile
    problem: Problem | None = None
    reason: str = ""
    ours: bool = False
    """Whether it was shared from a memory that this database has or had."""
    replacement: Seen | None = None
    """What the file should now say, if anything."""


def check(checkout: Checkout, ctx: Context | None) -> list[Finding]:
    """Return a finding for each shared file. With no database, only the anchors are checked."""
    shared = list(scan(checkout.root))
    gone = _missing_symbols(checkout, shared)
    by_code = [_against_code(checkout, each, gone) for each in shared]
    return [_against_memory(ctx, checkout, each) for each in by_code] if ctx else by_code


def is_ours(ctx: Context, mark: Mark) -> bool:
    return bool(memory_store.get(ctx.db, mark.id)) or tombstones.has_id(ctx.db, mark.id)


def _missing_symbols(checkout: Checkout, shared: Sequence[SharedFile]) -> set[str]:
    wanted = {symbol for each in shared if each.mark for symbol in each.mark.symbols}
    head = wanted and git.head_commit(checkout)
    return wanted - Tree(checkout, head).locate(None, wanted).keys() if head else set()


def _against_code(checkout: Checkout, file: SharedFile, gone_symbols: set[str]) -> Finding:
    if file.mark is None:
        return Finding(file, "unreadable", f"its front matter under `{KEY}` cannot be read")
    missing = [path for path in file.mark.files if not _path_exists(checkout.root, path)]
    symbols = [Anchor("symbol", symbol, "", "") for symbol in file.mark.symbols]
    named = [*(Anchor("path", path, path, "") for path in file.mark.files), *symbols]
    gone = [each for each in named if each.name in (*missing, *gone_symbols)]
    if reason := why_outdated(file.body, named, gone, defined=symbols):
        return Finding(file, "outdated", reason)
    if missing:
        return Finding(file, "moved", f"{missing[0]} is no longer there")
    return Finding(file)


def _against_memory(ctx: Context, checkout: Checkout, by_code: Finding) -> Finding:
    file = by_code.file
    if not (file.mark and is_ours(ctx, file.mark)):
        return by_code
    if (memory := memory_store.get(ctx.db, file.mark.id)) is None:
        return Finding(file, "forgotten", "its memory was forgotten", ours=True)
    (latest,) = visibility.as_seen(
        replace(ctx, checkout=checkout), [lineage.latest(ctx.db, memory.id)]
    )
    holds = latest.current and not (latest.stale or latest.outdated)
    replacement = latest if holds and latest.layer in KINDS else None
    if not memory.current:
        successor = f" by {short_id(latest.id)}" if latest.current else ""
        return Finding(
            file, "superseded", f"its memory was superseded{successor}", True, replacement
        )
    if latest.outdated:
        return Finding(file, "outdated", latest.outdated, ours=True)
    if latest.stale:
        return Finding(file, "superseded", "what its memory rests on was corrected", ours=True)
    renamed = [f"{old} is now {new}" for old, new in latest.moved if old in file.mark.files]
    if renamed:
        return Finding(file, "moved", renamed[0], True, replacement)
    return by_code._replace(
        ours=True, replacement=replacement if by_code.problem == "moved" else None
    )


# Plan which shared files to write, rewrite or remove, and carry a plan out.


Action = Literal["write", "rewrite", "remove", "keep", "skip"]
"""A file is kept if it is up to date, and skipped if it is not but is not ours to change."""


@dataclass(frozen=True)
class Change:
    action: Action
    path: str
    text: str = ""
    reason: str = ""
    existing: SharedFile | None = field(default=None, repr=False)


def plan_share(ctx: Context, checkout: Checkout, memories: Sequence[Memory]) -> list[Change]:
    """Plan a file for each memory. A file of an earlier version of it is brought up to date."""
    findings = check(checkout, ctx)
    planner = _Planner(ctx, checkout.root)
    changes: list[Change] = []
    for memory in visibility.as_seen(replace(ctx, checkout=checkout), memories):
        if why_not := why_not_shared(ctx, memory):
            raise InvalidInput(f"{short_id(memory.id)} {why_not}")
        known = [
            each
            for each in findings
            if each.file.mark and each.problem != "forgotten" and each.ours
            if lineage.latest(ctx.db, each.file.mark.id).id == memory.id
        ]
        updates = [change for each in known for change in planner.update(each)]
        changes += updates or [planner.create(memory)]
    return changes


def plan_update(
    ctx: Context | None, checkout: Checkout, within: Path | None = None
) -> list[Change]:
    """Plan what brings each out-of-date file into line, or only those `within` a path."""
    findings = [
        each
        for each in check(checkout, ctx)
        if each.problem and (checkout.root / each.file.path).is_relative_to(within or checkout.root)
    ]
    if ctx is None:
        return [_not_ours(each) for each in findings]
    planner = _Planner(ctx, checkout.root)
    return [change for each in findings for change in planner.update(each)]


def apply(root: Path, changes: Sequence[Change]) -> None:
    for change in changes:
        if change.action in ("write", "rewrite"):
            _write_file(root, change.path, change.text, new=change.action == "write")
        elif change.action == "remove" and change.existing:
            _remove_file(root, change.existing)


def why_not_shared(ctx: Context, memory: Seen) -> str:
    """Return the end of a sentence that says why the memory cannot be shared, or nothing."""
    if memory.layer not in KINDS:
        return (
            "is no fact or procedure. Notes and the profile are never shared; "
            "`nmem move ID --layer 2` makes it a fact."
        )
    if not memory.current or memory.stale:
        return "was superseded, or rests on something that was. `nmem show ID` says by what."
    if memory.outdated:
        return f"is outdated: {memory.outdated}."
    if memory.project not in (ctx.project, GLOBAL):
        return f"belongs to {memory.project}. Share it from that repository."
    return "comes from a shared file already." if memory.from_team else ""


class _Planner:
    """Plans changes, and remembers the paths and memories that earlier ones took."""

    def __init__(self, ctx: Context, root: Path) -> None:
        self._ctx, self._root = ctx, root
        self._taken: set[str] = set()
        self._placed = {each.mark.id for each in scan(root) if each.mark}

    def create(self, memory: Seen, reason: str = "") -> Change:
        draft = self._draft(memory)
        path = next(p for p in free_paths(self._root, draft) if p not in self._taken)
        self._taken.add(path)
        return Change("write", path, text_of(self._root, draft, path), reason)

    def update(self, finding: Finding) -> Iterator[Change]:
        file, memory = finding.file, finding.replacement
        if not finding.problem:
            yield Change("keep", file.path, reason="it is shared already")
        elif not finding.ours:
            yield _not_ours(finding)
        elif file.edited:
            advice = f"Correct it and delete its `{KEY}` key, or delete the file."
            yield Change("skip", file.path, reason=f"{finding.reason}, but it was edited. {advice}")
        else:
            if memory and finding.problem == "superseded":
                if memory.id in self._placed or why_not_shared(self._ctx, memory):
                    memory = None
                else:
                    self._placed.add(memory.id)
            yield from self._replace(file, memory, finding.reason)

    def _replace(self, file: SharedFile, memory: Seen | None, reason: str) -> Iterator[Change]:
        if memory and _kind(memory) == file.kind and not _is_misnamed(file, self._draft(memory)):
            text = text_of(self._root, self._draft(memory), file.path)
            yield Change("rewrite", file.path, text, reason)
            return
        yield Change("remove", file.path, reason=reason, existing=file)
        if memory:
            yield self.create(memory, f"it takes the place of {file.path}")

    def _draft(self, memory: Seen) -> Draft:
        named = anchors.anchors_of(self._ctx.db, [memory.seq])[memory.seq]
        symbols = tuple(each.name for each in named if each.kind == "symbol")
        return draft(self._root, memory, symbols)


def _not_ours(finding: Finding) -> Change:
    advice = "No memory here is behind it, so edit or delete it yourself."
    return Change("skip", finding.file.path, reason=f"{finding.reason}. {advice}")


# Keep the database in step with a repository's shared files.


_LAYERS = {kind: layer for layer, kind in KINDS.items()}


def watch(ctx: Context, checkout: Checkout) -> None:
    """Follow the teammates' files, and put ours in the review queue if they are out of date."""
    _follow(ctx, checkout)
    _raise_for_review(ctx, checkout)


def _follow(ctx: Context, checkout: Checkout) -> None:
    """Store what teammates have shared, for the hosts that do not load those files."""
    # Following each worktree would store every rule once for each.
    root = checkout.common.parent if checkout.common.name == ".git" else checkout.root
    for kind, folder in FOLDERS.items():
        writing.follow_files(ctx, root / folder, TEAM_SOURCE, partial(_passages, ctx, root, kind))


def _raise_for_review(ctx: Context, checkout: Checkout) -> None:
    """Make the review queue list exactly those of our shared files that are out of date."""
    findings = check(checkout, ctx)
    with ctx.db.transaction():
        review.withdraw_shared(ctx.db, f"{checkout.root}/.claude")
        for each in findings:
            if each.problem == "forgotten":  # The file's name holds the forgotten words.
                folder = checkout.root / FOLDERS[each.file.kind]
                review.propose(ctx.db, "shared", None, ctx.now(), text=str(folder))
            elif each.problem and each.ours and each.file.mark:
                path = checkout.root / each.file.path
                review.propose(ctx.db, "shared", each.file.mark.id, ctx.now(), text=str(path))


def _passages(ctx: Context, root: Path, kind: Kind, path: Path) -> Iterator[Passage]:
    file = read_shared(root, path, kind)
    if file and file.mark and not is_ours(ctx, file.mark):
        present = tuple(each for each in file.mark.files if _path_exists(root, each))
        yield Passage(file.body, _LAYERS[kind], present)


def update_file(ctx: Context, here: Checkout, path: Path) -> None:
    """Bring one shared file into line, which withdraws its review item. Git is the way back."""
    changes = plan_update(ctx, here, within=path)
    apply(here.root, changes)
    watch(ctx, here)
    if left := [each for each in changes if each.action == "skip"]:
        raise InvalidInput(f"{left[0].path} was left as it is: {left[0].reason}")


def write_skill(root: Path, chore: str) -> str:
    """Write a chore as a skill that only the user starts, and return its path."""
    body = _fit_to_share(chore, root)
    path = next(free_paths(root, Draft("", "skill", body, (), ())))
    front = {
        "name": Path(path).parent.name,
        "description": one_line(body, _DESCRIPTION_LENGTH),
        "disable-model-invocation": True,
    }
    _write_file(root, path, _with_front_matter(front, body), new=True)
    return path
