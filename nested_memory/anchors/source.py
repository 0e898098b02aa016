"""Tell which symbols a piece of source code uses and defines, in any programming language."""

import posixpath
import re
import string

_NOT_CODE = re.compile(
    r"\.(md|mdx|markdown|rst|adoc|org|tex|lock|sum|svg|map|jsonl|csv|tsv|log|po|snap|patch|diff)$"
    r"|(?<!CMakeLists)\.txt$|\.min\.\w+$|-lock\.\w+$|(^|/)(vendor|node_modules|third_party)/"
    r"|(^|/)(CHANGELOG|CHANGES|HISTORY|NEWS|README|LICENSE|NOTICE|AUTHORS)$"
)
_DATA = re.compile(r"\.(json[c5]?|ya?ml|toml|ini|cfg|xml|properties)$")
_TEST = re.compile(r"(^|[/_.-])(tests?|specs?|testdata|fixtures|mocks?)[/_.-]|[a-z]Tests?\.\w+$")
_COMMENT = re.compile(rb"\n[ \t]*(?://|/\*|\* |# |-- |;;)[^\n]*")
_DOCSTRING = re.compile(rb'(?:\A|:\r?\n)\s*r?""".*?"""', re.DOTALL)
_WORD_BYTES = (string.ascii_letters + string.digits + "_-").encode()
_SPACES = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))
_DEFINITION = re.compile(
    rb"""\n(?:
      [ \t]* (?:[\w()#@]+[ ]){0,4}?  # modifiers, then a keyword
      \(?(?:def|defn|defp|defun|defmodule|\#define|fn|fun|func|function|sub|proc|class|struct|enum
         |union|trait|interface|protocol|record|object|module|type|TABLE|VIEW)
      [ ]+ (?:\([^()\n]*\)[ ])? (?:self\.)? (\w+)
    | (?:(?:export|pub|static|const|let|var|val|final)[ ])* (\w+)  # at the top level
      (?::[^=\n]{1,80})? [ ]* (?:=|<-|::)[^=]
    | [ \t]* (?!return\b|else\b|new\b|await\b|if\b|for\b|while\b|switch\b|go\b|defer\b)
      (?:[\w:<>\[\],*&?]+[ ]){1,6} [*&]? (?:\w+::)? (\w+)  # a C-like function
      \([^;()\n]*\) [\w ,:<>]* \s*\{
    )""",
    re.VERBOSE,
)
_DECLARATION = re.compile(rb"""["'](?:--)?([a-z][a-z0-9]*(?:-[a-z0-9]+)+)["'<>=~\[]""")
"""A flag or a dependency: a string that holds only a name with hyphens, and perhaps a version."""


def is_code(path: str) -> bool:
    """Return whether the file is the project's own code. A changelog keeps every old name."""
    return not _NOT_CODE.search(path)


def is_data(path: str) -> bool:
    """Return whether the file holds settings or data, and no program."""
    return bool(_DATA.search(path))


def module_name(path: str) -> str:
    return posixpath.basename(path).rsplit(".", 1)[0]


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def used(code: bytes) -> set[bytes]:
    """Return the words outside comment lines and docstrings. `dry-run` gives three."""
    code = _DOCSTRING.sub(b"", code) if b'"""' in code else code
    words = set(_COMMENT.sub(b"", b"\n" + code).translate(_SPACES).split())
    for each in [word for word in words if b"-" in word]:
        words.remove(each)
        words.update([each.strip(b"-"), *each.split(b"-")])
    return words - {b""}


def defined(code: bytes) -> set[bytes]:
    """Return the symbols that the code defines, by the forms that most languages share."""
    definitions = map(b"".join, _DEFINITION.findall(b"\n" + code))
    return {*definitions, *_DECLARATION.findall(code)}
