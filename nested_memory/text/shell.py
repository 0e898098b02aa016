"""Split a shell line into the programs that it runs. Nothing is expanded or executed."""

import re
from itertools import takewhile
from typing import NamedTuple

INSPECTORS = frozenset(
    """[ [[ ag awk basename bat cat cd command cut date diff dirname du echo egrep exit false fd
    file find for grep head jq less ls popd printf pushd pwd read realpath rg sed sleep sort stat
    tail tee test tr tree true type uniq wc whereis which xargs""".split()  # noqa: SIM905
)
"""Programs that look around or filter. What they print is seldom about themselves."""

_MAX_CHARS = 8_000
_HEREDOC = r"""(?s)<<-?\s*+['"]?(\w++)['"]?([^\n]*+)\n(?:.*?\n)?[ \t]*\1\b"""
_WORD = r"""(?:\$\([^()]*+\)|[^\s'"\\;&|()<>]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+")++"""
_TOKEN = rf"(?s)#[^\n]*|(?:\d*+|&)[<>]++&?\s*+(?:{_WORD})?|(&&|\|\||[;|&\n()])|({_WORD})"
_KEYWORDS = frozenset(("if", "then", "else", "elif", "fi", "do", "done", "while", "time", *"!{}"))
_SUBCOMMANDS = {
    **dict.fromkeys(("git", "go", "cargo", "make", "just", "task", "npx", "bunx", "uvx"), 1),
    **dict.fromkeys(("pip", "pip3", "brew", "dotnet", "swift", "terraform", "helm"), 1),
    **dict.fromkeys(("gh", "glab", "aws", "docker", "kubectl", "mise", "uv", "poetry"), 2),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "deno", "bundle"), 2),
}


class Step(NamedTuple):
    """One program with its arguments, quoted as they were written."""

    variables: tuple[str, ...]
    words: tuple[str, ...]
    operator: str = ""
    """What follows it, such as `&&` or `|`."""

    @property
    def program(self) -> str:
        return unquoted(self.words[0])

    @property
    def head(self) -> tuple[str, ...]:
        """Return the program with its subcommand, such as `gh pr diff`."""
        if self.words[1:2] == ("-m",):
            return self.words[:3]
        rest = self.words[3:] if self.words[1:2] == ("-C",) else self.words[1:]
        following = rest[: _SUBCOMMANDS.get(self.program, 0)]
        return self.program, *takewhile(re.compile(r"[a-z][a-z0-9:_-]*").fullmatch, following)

    @property
    def text(self) -> str:
        return " ".join((*self.variables, *self.words))


def steps(line: str) -> list[Step]:
    """Return a line's steps in order, without redirections, comments and here-documents."""
    line = re.sub(_HEREDOC, r"\2", line[:_MAX_CHARS]).replace("\\\n", " ")
    found = []
    words: list[str] = []
    for operator, word in [*re.findall(_TOKEN, line), (";", "")]:
        if word and (words or word not in _KEYWORDS):
            words.append(word)
        elif operator:
            variables = tuple(takewhile(re.compile(r"\w+=").match, words))
            if rest := tuple(words[len(variables) :]):
                found.append(Step(variables, rest, operator))
            words = []
    return found


def unquoted(word: str) -> str:
    return word.replace('"', "").replace("'", "")


def is_path(word: str) -> bool:
    """Tell whether an argument looks like a file or a folder."""
    return not word.startswith("-") and bool(re.search(r"/|\w\.[A-Za-z]\w{0,4}\b", word))


def patched(patch: str) -> list[str]:
    """Return the files that an `apply_patch` call changes."""
    return re.findall(r"(?m)^\*\*\* (?:Update|Add|Delete) File: (.+)", patch)
