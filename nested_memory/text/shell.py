"""Read shell commands: the programs that a line runs, and the files that it reads and changes.

Nothing is expanded or executed.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

INSPECTORS = frozenset(
    """[ [[ ag awk basename bat cat cd command cut date diff dirname du echo egrep exit false fd
    file find for grep head jq less ls popd printf pushd pwd read realpath rg sed sleep sort stat
    tail tee test tr tree true type uniq wc whereis which xargs""".split()  # noqa: SIM905
)
"""Programs that look around or filter. What they print is seldom about themselves."""

_MAX_CHARS = 50_000
"""Of a line, not counting its here-documents."""
_HEREDOC = r"""(?<!<)<<-?[ \t]*+['"\\]?([A-Za-z_][\w-]*+)['"]?"""
_WORD = r"""(?:\$\([^()]*+\)|[^\s'"\\;&|()<>]|\\.|'[^']*+'?|"(?:[^"\\]|\\.)*+"?)++"""
_TOKEN = rf"(?s)#[^\n]*|(?:\d?|&)([<>]++&?)[ \t]*+({_WORD})?|(&&|\|\||[;|&\n()])|({_WORD})"
_NEW_COMMIT = r"(?m)(?<=^\[)[^\]\n]{1,200} ([0-9a-f]{7,64}\] .{1,200})"
_NEW_PAGE = r"(?m)^https?://\S{1,300}/(?:pull|merge_requests|issues)/\d+"
_KEYWORDS = frozenset(("if", "then", "else", "elif", "fi", "do", "done", "while", "time", *"!{}"))
_SUBCOMMANDS = {
    **dict.fromkeys(("git", "go", "cargo", "make", "just", "task", "npx", "bunx", "uvx"), 1),
    **dict.fromkeys(("pip", "pip3", "brew", "dotnet", "swift", "terraform", "helm"), 1),
    **dict.fromkeys(("gh", "glab", "aws", "docker", "kubectl", "mise", "uv", "poetry"), 2),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "deno", "bundle"), 2),
}
_WRAPPERS = {
    *("sudo", "env", "command", "exec", "nice", "nohup", "timeout", "xargs", "npx", "bunx", "uvx"),
    *("uv run", "poetry run", "pdm run", "pipenv run", "bundle exec", "pnpm exec", "mise exec"),
}
"""These run the command that follows their options."""
_WRAPPERS_WORDS = 12
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "bun", "mise")
"""For these, `run build` and `build` are the same."""


class Step(NamedTuple):
    """One program with its arguments, quoted as they were written."""

    variables: tuple[str, ...]
    words: tuple[str, ...]
    operator: str = ""
    """What follows it, such as `&&` or `|`."""
    targets: tuple[str, ...] = ()
    """The files to which its output goes."""

    @property
    def program(self) -> str:
        return unquoted(self.words[0])

    @property
    def arguments(self) -> list[str]:
        return [unquoted(each) for each in self.words[1:]]

    @property
    def head(self) -> tuple[str, ...]:
        """Return the program with its subcommand, such as `gh pr diff`."""
        if self.words[1:2] == ("-m",):
            return self.words[:3]
        rest = self.words[1:]
        while rest[:1] in (("-C",), ("-c",)):
            rest = rest[2:]
        following = rest[: _SUBCOMMANDS.get(self.program, 0)]
        return self.program, *takewhile(re.compile(r"[a-z][a-z0-9:_-]*").fullmatch, following)

    @property
    def text(self) -> str:
        return " ".join((*self.variables, *self.words))


@lru_cache(maxsize=4)  # A hook asks several things about one line.
def steps_of(line: str) -> tuple[Step, ...]:
    """Return a line's steps in order, without comments and here-documents."""
    line = _without_heredocs(line)[:_MAX_CHARS].replace("\\\n", " ")
    found = []
    words: list[str] = []
    targets: list[str] = []
    for arrow, target, operator, word in [*re.findall(_TOKEN, line), ("", "", ";", "")]:
        if word and (words or word not in _KEYWORDS):
            words.append(word)
        elif arrow in (">", ">>") and target and not target.startswith("/dev/"):
            targets.append(unquoted(target))
        elif operator:
            variables = tuple(takewhile(re.compile(r"\w+=").match, words))
            if rest := tuple(words[len(variables) :]):
                found.append(Step(variables, rest, operator, tuple(targets)))
            words, targets = [], []
    return tuple(found)


def placed_steps(line: str, folder: str) -> Iterator[tuple[Step, str]]:
    """Yield each step with the folder in which it runs. A `$` is left in one that is not known."""
    folder, outer = folder.replace("\\", "/"), ""
    for step in steps_of(line):
        inside = step.arguments[1:2] if step.program == "git" and "-C" in step.words[1:2] else []
        yield step, posixpath.normpath(posixpath.join(folder, *inside))
        if step.program in ("cd", "pushd") and step.arguments:
            outer = outer or folder
            folder = posixpath.join(folder, posixpath.expanduser(step.arguments[0]))
        if step.operator == ")" or step.program == "popd":  # A subshell's `cd` ends with it.
            folder, outer = outer or folder, ""


def _without_heredocs(line: str) -> str:
    kept, ends = [], list[str]()
    for each in line.split("\n") if "<<" in line else [line]:
        if not ends:
            ends = re.findall(_HEREDOC, each)
            kept.append(re.sub(_HEREDOC, "", each))
        elif (closing := each.strip()) == ends[0] or closing.startswith(f"{ends[0]})"):
            kept.append(closing.removeprefix(ends.pop(0)))
    return "\n".join(kept)


def unquoted(word: str) -> str:
    return word.replace('"', "").replace("'", "")


def is_path(word: str) -> bool:
    """Tell whether an argument looks like a file or a folder."""
    return not word.startswith("-") and bool(re.search(r"/|\w\.[A-Za-z]\w{0,4}\b", word))


def made_by(line: str, output: str) -> list[str]:
    """Return the commits, as hash and subject, and the pull requests that a line reports making."""
    heads = {step.head for step in steps_of(line)}
    commits = re.findall(_NEW_COMMIT, output) if ("git", "commit") in heads else []
    opens = heads & {("gh", "pr", "create"), ("glab", "mr", "create"), ("gh", "issue", "create")}
    return [each.replace("]", "", 1) for each in commits] + (
        re.findall(_NEW_PAGE, output) if opens else []
    )


# Tell whether a step is a command that a rule names. Text in an argument never is.


def is_run_by(command: Step, step: Step) -> bool:
    """Tell whether a step runs a command: its program and subcommands, with its other arguments."""
    only_asks = "--help" in step.words or step.words[-1] in ("-h", "--version")
    return not only_asks and any(_fits(command, each) for each in _unwrapped(step))


def _unwrapped(step: Step, depth: int = 4) -> Iterator[Step]:
    """Yield a step, and the commands that it runs in turn, as `sudo` and `uv run` do."""
    yield step
    name, words = _name(step), step.words[1:]
    inner: Sequence[Step] = ()
    if name in ("bash", "sh", "zsh") and words[1:] and re.fullmatch(r"-[elux]*c", words[0]):
        inner = steps_of(words[1][1:-1])
    elif "-m" in words[:3] and name.startswith("python"):
        inner = [Step((), words[words.index("-m") + 1 :])]
    elif name in _WRAPPERS or f"{name} {''.join(words[:1])}" in _WRAPPERS:
        inner = [] if words[:1] == ("-v",) else list(_wrapped(words[name not in _WRAPPERS :]))
    for each in inner:
        yield from _unwrapped(each, depth - 1) if depth and each.words else ()


def _wrapped(words: tuple[str, ...]) -> Iterator[Step]:
    """Yield what may be a wrapper's command. A word after an option may be that option's value."""
    for at, word in enumerate(words[:_WRAPPERS_WORDS]):
        if not re.match(r"-|\w+=|\d", word):
            yield Step((), words[at:])
            if not (at and re.fullmatch(r"-[^=]+", words[at - 1])):
                return


def _fits(command: Step, step: Step) -> bool:
    if _name(command) != _name(step):
        return False
    wanted, given = _arguments(command), _arguments(step)
    subcommands = list(takewhile(lambda each: re.fullmatch(r"\w[\w:-]*", each), wanted))
    left = list(subcommands)
    for before, word in zip(["", *given], given, strict=False):
        if left and word == left[0]:
            left.pop(0)
        elif left and not word.startswith("-") and not re.fullmatch(r"-(?!-no-)[^=]+", before):
            return False  # It is neither an option nor an option's value.
    return not left and all(_is_given(each, given) for each in wanted[len(subcommands) :])


def _is_given(wanted: str, given: Sequence[str]) -> bool:
    """Tell whether an option is among the arguments, or a path, which may have wildcards."""
    if re.fullmatch(r"-[A-Za-z]+", wanted):
        flags = "".join(each for each in given if re.fullmatch(r"-[A-Za-z]{1,4}", each))
        return wanted in given or {*wanted} <= {*flags}
    wanted = wanted.removeprefix("./").rstrip("/")
    paths = (each.removeprefix("./") for each in given)
    forms = (wanted, f"{wanted}[/=?]*")
    return any(fnmatchcase(each, form) for each in paths for form in forms)


def _name(step: Step) -> str:
    return posixpath.basename(step.program).removesuffix(".exe")


def _arguments(step: Step) -> list[str]:
    return [each for each in step.arguments if each != "run" or _name(step) not in _SCRIPT_RUNNERS]


# The files that a line reads and changes, as far as its words tell.


_READERS = frozenset(("cat", "head", "tail", "sed", "nl", "bat", "less", "awk", "Get-Content"))
_PATCHED = r"(?m)^(?:\*\*\* (?:(?:Update|Add|Delete) File|Move to): |\+\+\+ b/)(.+)"
_INTERPRETERS = r"python[\d.]*|node|ruby|perl|deno|bun|uv"
_WRITING = r"""\.write_(?:text|bytes)\(|writeFile|File\.write\(|open\(.{1,200}?, ?['"][wa]b?['"]"""
_QUOTED_FILE = (
    r"""['"]((?:[\w.@-]{0,80}/){0,20}[\w.@-]{1,80}\.[A-Za-z]\w{0,4})['"](?!\)[.)]*read|\)\))"""
)


def files_read(line: str, folder: str) -> list[str]:
    """Return the paths of the files that a line prints. Some may be no file at all."""
    steps = (
        (each, place) for step, place in placed_steps(line, folder) for each in _unwrapped(step)
    )
    readers = ((step, place) for step, place in steps if _name(step) in _READERS)
    return [path for step, place in readers for path in _placed(_operands(step), place)]


def files_changed(line: str, folder: str) -> list[str]:
    placed = placed_steps(line, folder)
    return [path for step, place in placed for path in _placed(changed_by(step, line), place)]


def changed_by(step: Step, line: str) -> list[str]:
    """Return the files that a step writes. Its patch or its script stands elsewhere in the line."""
    name, found = _name(step), list(step.targets)
    if name == "tee" or (name in ("sed", "perl") and any(map(_is_in_place, step.words))):
        found += _operands(step)
    elif name in ("cp", "mv") or step.head == ("git", "mv"):
        found += filter(is_path, _operands(step)[-1:])
    elif name in ("apply_patch", "patch") or step.head == ("git", "apply"):
        found += patched(line)
    elif re.fullmatch(_INTERPRETERS, name) and re.search(_WRITING, line):
        found += re.findall(_QUOTED_FILE, line)
    return found


def patched(patch: str) -> list[str]:
    """Return the files that a diff, or an `apply_patch` call, changes."""
    return [each.partition("\t")[0].strip() for each in re.findall(_PATCHED, patch)]


def _is_in_place(word: str) -> bool:
    return bool(re.match(r"-[Enrp0]*i|--in-place", word))


def _operands(step: Step) -> list[str]:
    """Return the arguments that are no options, nor the script of `sed`, `awk` or `perl`."""
    words = step.arguments
    pairs = zip(["", *words], words, strict=False)
    plain = [
        word
        for before, word in pairs
        if word[:1] not in "-" and before != "-e" and not word.isdigit()
    ]
    return plain[step.program in ("sed", "awk", "perl") and "-e" not in words :]


def _placed(paths: Sequence[str], folder: str) -> list[str]:
    whole = (posixpath.join(folder, posixpath.expanduser(each)) for each in paths)
    return [posixpath.normpath(each) for each in whole if not re.search(r"[$*`\0\n]", each)]
