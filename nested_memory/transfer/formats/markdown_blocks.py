"""Cut Markdown into headings, paragraphs and list items, and tell which of them say nothing."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

_COMMENT = "<!---->"
_NEXT_BLOCK = r"\n[ \t]*+(?:\n|[-+*>#]++ |\d++[.)] |```)"
# As in CommonMark, a comment that opens a line runs to its `-->`. Any other ends with its block.
_CODE_OR_COMMENT = re.compile(
    r"(^[ \t]*+```.*?(?:^[ \t]*+```|\Z)|`[^`\n]*+`)"
    rf"|(?:^<!--(?:(?!-->).)*+|<!--(?:(?!-->|{_NEXT_BLOCK}).)*+)(-->)?",
    re.DOTALL | re.MULTILINE,
)
_DECORATION = re.compile(
    r"\[?!\[[^\[\]]*+\]\([^()]*+\)(?:\]\([^()]*+\))?"  # An image or a badge
    r"|\[[^\[\]]*+\]\(#[^()]*+\)"  # A line of a table of contents
    r"|</?(?:a|br|details|div|hr|img|p|picture|source)\b[^<>]*+>"
    r"|^ *+(?:\d++[.)]|\[[ x]\]|@[\w./~-]++$)",  # A list's number, a checkbox or an included file
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(
    r"todo|tb[acd]|n/a|coming soon|to be (?:written|added|filled in|determined|decided)"
    r"|(?:nothing|none|no [\w ]{1,30}) yet|no recent activity|lorem ipsum.*"
    r"|(?:todo\W++)?(?:add|describe|insert|write|fill in|your)\b[^.]{0,60}\bhere"
    r"|(?:todo|tbd)\W++(?:fill|describe|document|write) (?:this|in|me)\b.{0,30}"
    r"|\[[^\[\]]++\]|<[^<>:]++>|\{++[^{}:]++\}++",
    re.IGNORECASE,
)


class Block(NamedTuple):
    kind: str
    """markdown-it's name: heading, paragraph, fence, list_item, ordered_list, blockquote…"""
    line: int
    source: str
    """As written, with the blank lines after it."""
    level: int = 0
    """A heading's level, and 0 for any other block."""

    @property
    def text(self) -> str:
        """Return the block without its heading marks or bullet."""
        first, *rest = self.source.rstrip().split("\n")
        if self.level:
            return " ".join(re.sub(r"^ *#+|(?<= )#+$", "", " ".join([first, *rest[:-1]])).split())
        if self.kind == "list_item":
            item = re.sub(r"^ *+(?:\d++[.)]|[-+*])", "", first)
            return "\n".join([item, dedent("\n".join(rest))]).strip()
        return self.source.strip()


def parse(document: str, *, split_numbered: bool = False) -> list[Block]:
    """Return the top-level blocks, without comments. Each bullet is a block of its own."""
    lines = _CODE_OR_COMMENT.sub(_blank_comment, document).split("\n")
    found = list(_starts("\n".join(lines), split_numbered))
    ends = [*(start for _, start, _ in found[1:]), len(lines)]
    return [
        Block(kind, start + 1, "\n".join(map(_without_comment, lines[start:end])) + "\n", level)
        for (kind, start, level), end in zip(found, ends, strict=False)
        if kind != "hr"
    ]


def says_nothing(text: str) -> bool:
    """Return whether the text is only images, navigation or a template's placeholder."""
    rest = _DECORATION.sub("", text).strip(" \n*_.…()>")
    if not any(character.isalnum() for character in rest):
        return True
    return bool(_PLACEHOLDER.fullmatch(rest) or _PLACEHOLDER.fullmatch(text.strip()))


def _blank_comment(found: re.Match[str]) -> str:
    """Empty a comment and keep its lines. A mark stays, so that its section is not left empty."""
    return _COMMENT + "\n" * found[0].count("\n") if found[2] else found[0]


def _without_comment(line: str) -> str:
    return line.replace(_COMMENT, "").rstrip()


def _starts(document: str, split_numbered: bool) -> Iterator[tuple[str, int, int]]:
    from markdown_it import MarkdownIt

    # Raw HTML would swallow the lines after it. Nothing is rendered, so inline rules are waste.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference"])
    split = ("bullet_list_open", "ordered_list_open")[: 1 + split_numbered]
    outer = ""
    for token in parser.parse(document):
        if token.level == 0:
            outer = token.type
        if token.map and token.level == (outer in split):
            level = int(token.tag[1]) if token.type == "heading_open" else 0
            yield token.type.removesuffix("_open"), token.map[0], level
