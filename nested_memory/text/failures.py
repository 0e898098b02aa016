"""Recognise a command that failed by its form, its tool or its environment.

A red test or a lint finding is no such failure: the command did its job.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nested_memory.text.shell import INSPECTORS, Step, is_path, steps_of, unquoted

REFUSED, UNKNOWN, NOT_FOUND = -1, -2, 127
"""Exit statuses: of a call that a hook or a policy kept from running, of one for which the host
gives none, and the shell's for a program that it cannot find."""

FailureKind = Literal[
    "missing", "usage", "glob", "request", "environment", "folder", "blocked", "other"
]

_EDGE_CHARS = 3_000
_EDGE_LINES = 20
_LONGEST_LINE = 400
_ESCAPE = r"\x1b\[[\d;]*[A-Za-z]"
_SHELL_PREFIX = (
    r"^(?:\(eval\)|/?(?:\w+/)*(?:ba|z|da)?sh)(?::(?: line)? ?\d+)?: "
    r"(?:[^\s:]{0,9} ?\d+ ?[^\s:]{0,3}: )?"  # "line 1", in any language
)

# A line that holds none of these words is spared the patterns below.
_TROUBLE = (
    r"(?i)\bno\b|not|n't|un(?:kn|rec|exp|sup|able)|invalid|illegal|missing|err|fa[it]|denied"
    r"|deprecated|requir|must|refused|ignored|dubious|read-only|http [45]|at most"
)
_WARNING = r"(?i)^.{0,40}(?:\bwarn\b|warning\b|\bnotice\b|\bhint:)"
_MISSING = (
    r"command not found: (\S+)|(?<![^\s:])([^\s:]++): (?:command )?not found$"
    r"|^env: .?([\w.-]+).?: No such|'([^']+)' is not recognized as"
    r"|Failed to spawn: `([^`]+)`"
)
_KNOWN: dict[FailureKind, str] = {
    "glob": r"^no matches found: ",
    "usage": (
        r"(?i)\b(?:unknown|unrecogni[sz]ed|invalid|illegal|unexpected|unsupported|no such|bad) "
        r"(?:shorthand |json |compiler )?(?:flag|option|argument|switch|(?:sub)?command|field)"
        r"|flag provided but not defined|missing script|no rule to make target|script not found"
        r"|no task \S+ found|is not a \S+ command|command \S+ not found|does not contain recipe"
        r"|accepts (?:at most )?\d+ arg"
    ),
    "request": r"^[\w-]+: .*\(HTTP 4(?:0[45]|22)\)",
    "environment": (
        r"(?i)no module named|externally-managed-environment|are not trusted|permission denied: \S"
        r"|^\S+: permission denied$|cannot connect to the docker daemon|is being deprecated"
        r"|environment variable.* (?:not set|not found|not defined|required|missing)|must be set"
        r"|go\.mod file not found|specify a project or solution file"
        r"|could not read package\.json|could not find `cargo\.toml`|cannot find main module"
        r"|are ignored by one of your \.gitignore|dubious ownership|cannot change locale"
        r"|certificate verify failed|could not resolve host|read-only file system"
        r"|gpg failed to sign|ambiguous argument '(?:origin/)?[a-z]+(?:\.\.+\w*)?': unknown rev"
    ),
}
_ERROR_LINE = r"(?i)^\W{0,3}(?:[\w.-]+:? ){0,2}(?:\w*error|err[!_]\w*|fatal)\b[:\[ ].{8}"
_ERROR_LABEL = r"\b(?:\w{1,40}(?:Error|Exception)|(?i:error|fatal|panic))(?:\[\w+\]| \w+\d)?: "
_NAMED_ERROR = rf"(?:\b\w{{1,80}} - )?{_ERROR_LABEL}.+|\b\w{{1,80}} - assert .+"
_SAFEGUARD = r"(?i)certificate|\bgpg\b|refused|authenticat|dubious|forbidden|protected"
_ERRORS_READ = 4
_NO_FILE = r"(?i)no such file or directory|can't open file"
_NO_PATH = rf"{_NO_FILE}|did not match any|path not in the working tree|not found|cannot find"
_CAUSE = r"(?i)\b(?:no|not|cannot|can't|unable|must|requires?|required|missing|refused)\b"
_ONE_OFF = (
    r"(?i)syntax ?error|parse error|failed to parse|timed out|conflict|no matches found"
    r"|no such (?:column|table)"
)
_NO_CAUSE = r"(?i)task failed|command failed|lifecycle|exit(?:ed with)? (?:code|status)|\*\*\* \["
_FINDINGS = (
    r"(?m)^[^\w\n]*+\S{1,300}\.\w{1,8}[:(]\d+[:,)]|^ *+(?:--- )?FAIL(?:ED)?\b|^ ++at .*:\d+"
    r"|\b\d++ (?:failed|failing|passed)\b|^Traceback|(?i:would reformat|code style issues)"
    r"|^ *+\d+:\d+ +(?:error|warning)|^ *+--> |AssertionError|\b\d+ (?:issue|problem|error)s?\b"
)
_GLOB = r"""[^'"]*(?:\?\w+=|\[\w|=\*)[^'"]*"""


class Failure(NamedTuple):
    kind: FailureKind
    step: Step
    error: str
    """The one line of the output that names the cause."""
    form: str
    """What is wrong about the step. If one of a later step's `forms`, that step is the same."""
    signature: str
    """The same for each occurrence of this failure, whatever its arguments."""

    @property
    def key(self) -> str:
        import hashlib  # Most commands do not fail, and their hooks need not load it.

        return hashlib.sha256(self.signature.encode(errors="replace")).hexdigest()[:16]


def find_failure(command: str, output: str, status: int, folder: str = "") -> Failure | None:
    """Return the failure of a command that began in `folder`, which a pipe may hide."""
    output, failed = excerpt(output), bool(status)
    if not (failed or re.search(r"[|;\n]", command)):
        return None
    lines = _troubled_lines(output)
    if not (lines or failed or re.search(_SHELL_PREFIX, output, re.MULTILINE)):
        return None
    steps = steps_of(command)
    if status == REFUSED:
        return _blocked(steps, output)
    if failure := _astray(steps, lines, folder) or _missing(steps, output, status):
        return failure
    if any(re.search(r"\bcd:.*[Nn]o such file", each) for each in lines):
        return None
    for line in lines:
        if (failure := _known(steps, line, failed=failed)) and (
            failure.kind == "environment" or _is_named(failure) or not has_findings(output)
        ):
            return failure
    return None if has_findings(output) else _other(steps, lines, failed=failed)


def error_lines(command: str, output: str, status: int) -> list[str]:
    """Return the messages with which a command failed, those of a red test included."""
    is_piped = re.search(r"[|;\n]", command) and any(map(_is_running_work, steps_of(command)))
    if not (status > 0 or is_piped or (status and any(map(_is_running_work, steps_of(command))))):
        return []
    lines = [each.strip() for each in re.sub(_ESCAPE, "", excerpt(output)).splitlines()]
    lines = [each[:_LONGEST_LINE] for each in reversed(lines) if each]
    named = [found[0] for each in lines if (found := re.search(_NAMED_ERROR, each))]
    last = [re.sub(_SHELL_PREFIX, "", each) for each in lines[:2] if status > 0 and not named]
    return list(dict.fromkeys([*named, *last]))[:_ERRORS_READ]


def error_parts(error: str) -> tuple[str, str, str]:
    """Split such a message into its test's name, its class and its own words. Any may be empty."""
    found = re.match(rf"(?:(\w+) - )?({_ERROR_LABEL})?(.*)", error)
    return (found[1] or "", found[2] or "", found[3]) if found else ("", "", error)


def excerpt(output: str) -> str:
    """Return the two ends of a command's output, where errors are, without the host's opening."""
    output = re.sub(r"\A(?:Error: )?Exit code \d+\n?", "", output)
    is_short = len(output) <= 2 * _EDGE_CHARS + 1
    return output if is_short else f"{output[:_EDGE_CHARS]}\n{output[-_EDGE_CHARS:]}"


def has_findings(output: str) -> bool:
    """Tell whether a test runner, a linter or a compiler has reported on the code."""
    return bool(re.search(_FINDINGS, re.sub(_ESCAPE, "", output)))


def is_safeguard(error: str) -> bool:
    """Tell whether a check or a server refused the command. A way round that is never advice."""
    return bool(re.search(_SAFEGUARD, error))


def is_clean(output: str) -> bool:
    """Tell whether an output shows no error at all, where the exit status cannot be seen."""
    errors = (re.search(_ERROR_LINE, line) for line in _troubled_lines(output))
    return not (any(errors) or re.search(r"(?im)^(?:usage|flags|options):", output))


def failure_forms(step: Step) -> Iterator[tuple[FailureKind, str]]:
    """Yield every `Failure.form` that would apply to this step, with its kind."""
    kinds: list[FailureKind] = ["missing", "request", "blocked", "other"]
    if any(re.fullmatch(_GLOB, word) for word in step.words[1:]):
        kinds.append("glob")
    yield from ((kind, _form(step, kind)) for kind in kinds)
    for word in step.words[1:]:
        yield from (("usage", _form(step, "usage", name)) for name in _names(word))


def writes(request: Step) -> bool:
    """Tell whether an HTTP client's step sends something, as opposed to fetching."""
    return bool({"-f", "-F", "-X", "--method", "-d"} & set(request.words))


def shape(word: str) -> str:
    """Return an argument without the numbers and hashes that differ from run to run."""
    return re.sub(r"\b(?=[a-f]*\d)[0-9a-f]{7,}\b|\b\d+\b", "N", unquoted(word))


def _troubled_lines(output: str) -> list[str]:
    """Return the lines at either end that may be errors, without the shell's own prefix."""
    lines = re.sub(r"(?<=files:)\n", " ", output).splitlines()
    edges = lines[:_EDGE_LINES] + lines[_EDGE_LINES:][-_EDGE_LINES:]
    short = (each for each in edges if len(each) < _LONGEST_LINE)
    troubled = (e for e in short if re.search(_TROUBLE, e) and not re.search(_WARNING, e))
    return [re.sub(_SHELL_PREFIX, "", re.sub(_ESCAPE, "", each).strip()) for each in troubled]


def _blocked(steps: Sequence[Step], output: str) -> Failure | None:
    """Return the refusal of the step that the message names, or else of the first that works."""
    message = " ".join(re.sub(r"</?tool_use_error>", "", output[:_EDGE_CHARS]).split())
    named = (each for each in steps if f" {each.program} " in f" {message[:40]} ")
    step = next(named, None) or next(filter(_is_running_work, steps), None)
    # What follows a long quotation of the command is the advice.
    advice = message.partition(". ")[2] if step and step.text in message else ""
    return step and Failure("blocked", step, advice or message, *[_form(step, "blocked")] * 2)


def _astray(steps: Sequence[Step], lines: Sequence[str], folder: str) -> Failure | None:
    """Return the failure of a path that starts with the very folder in which the shell stands."""
    name = posixpath.basename(folder.replace("\\", "/").rstrip("/"))
    for step in steps if name else ():
        paths = (
            e
            for e in step.arguments
            if e.startswith(f"{name}/") or (step.program, e) == ("cd", name)
        )
        for path in paths:
            if line := next((e for e in lines if path in e and re.search(_NO_PATH, e)), ""):
                return Failure("folder", step, line, *[f"folder {name}"] * 2)
        if step.program == "cd":
            break
    return None


def _missing(steps: Sequence[Step], output: str, status: int) -> Failure | None:
    """Return the failure of a program that the shell did not find, whatever its language."""
    for raw in output.splitlines()[:_EDGE_LINES]:
        line = re.sub(_SHELL_PREFIX, "", raw[:_LONGEST_LINE].strip())
        by_shell = status == NOT_FOUND or (line != raw.strip() and not line.isascii())
        ends = {line.partition(":")[0], line.rpartition(": ")[2]} if by_shell else ()
        if step := next((each for each in steps if each.program in ends), None):
            return Failure("missing", step, line, _form(step, "missing"), f"missing {step.program}")
    return None


def _known(steps: Sequence[Step], line: str, *, failed: bool) -> Failure | None:
    if missing := re.search(_MISSING, line):
        name = next(filter(None, missing.groups()))
        if step := next((each for each in steps if each.program == name), None):
            return Failure("missing", step, line, _form(step, "missing"), f"missing {name}")
        is_program = name[0].isalnum()  # A script's, and no noise from the shell's own start.
        return (
            _failure("environment", _culprit(steps, line, failed=failed), line)
            if is_program
            else None
        )
    kind = next((kind for kind, pattern in _KNOWN.items() if re.search(pattern, line)), None)
    if kind == "glob":  # Where the pattern was meant as one, "no match" is simply the answer.
        word = line.partition(": ")[2]
        step = next((s for s in steps if word in s.words and re.fullmatch(_GLOB, word)), None)
        return step and Failure(kind, step, line, _form(step, kind), kind)
    if kind == "usage" and (named := _named_argument(steps, line)):
        step, name = named
        is_option = name.startswith("-") and line[0].isalpha() and step.program not in INSPECTORS
        if failed or is_option or _is_running_work(step) or line.startswith(f"{step.program}:"):
            return Failure(kind, step, line, *[_form(step, kind, name)] * 2)
    return kind and _failure(kind, _culprit(steps, line, failed=failed), line)


def _other(steps: Sequence[Step], lines: Sequence[str], *, failed: bool) -> Failure | None:
    """Return a failure whose message we do not know. Git's are about a passing state."""
    if any(re.search(_ONE_OFF, each) for each in lines):
        return None
    lines = [each for each in lines if not re.search(_NO_CAUSE, each)]
    errors = (each for each in lines if re.search(_ERROR_LINE, each))
    causes = (each for each in lines if failed and re.search(_CAUSE, each))
    line = next(errors, "") or next(causes, "")
    step = _culprit(steps, line, failed=failed) if line else None
    if not step or step.program == "git":
        return None
    return _failure("other", step, line)


def _failure(kind: FailureKind, step: Step | None, line: str) -> Failure | None:
    if not step:
        return None
    form = _form(step, kind)
    # One fault of the environment is one failure, whichever program meets it.
    subject = form if kind == "request" else ""
    if kind != "request" and re.match(rf"\S*{re.escape(posixpath.basename(step.program))}: ", line):
        return Failure(kind, step, line, form, _without_arguments(line.partition(": ")[2], step))
    return Failure(kind, step, line, form, subject + _without_arguments(line, step))


def _is_named(failure: Failure) -> bool:
    """Tell whether the error quotes the command itself, and so is not a test's own output."""
    return failure.kind in ("missing", "glob") or failure.form == failure.signature


def _culprit(steps: Sequence[Step], line: str, *, failed: bool) -> Step | None:
    """Return the step that printed a line: the one that it names, or else the last that works."""
    if line.partition(":")[0] in INSPECTORS:
        return None
    from_git = line.startswith("fatal: ")
    working = [e for e in steps if _is_running_work(e) or (from_git and e.program == "git")]
    if not failed:
        working = [each for each in working if each.operator != "&&" and each is not steps[-1]]
    words = set(re.findall(r"(?<![\w./:-])[\w./:-]*\w", line))
    named = (
        each
        for each in working
        if words & {*map(unquoted, each.words), *map(posixpath.dirname, each.arguments)}
    )
    return next(named, working[-1] if working else None)


def _is_running_work(step: Step) -> bool:
    """Tell whether a step does something, as opposed to printing files, history or logs."""
    prints = {"log", "logs", "show", "diff", "blame", "grep", "--log", "--log-failed"}
    return step.program not in INSPECTORS and not prints & set(step.words)


def _named_argument(steps: Sequence[Step], line: str) -> tuple[Step, str] | None:
    """Return the step and the option or subcommand of which a usage error complains."""
    complaint = re.sub(r"option -- '?(\w)'?$", r"-\1", line)
    complaint = re.sub(r"(?:option|switch) `(\w+)'", lambda m: "--"[: len(m[1])] + m[1], complaint)
    named = re.findall(r"(?<!-)-*+\w[\w:.-]*\w|-\w", complaint)
    own = [each for each in steps if line.startswith(f"{each.program}:")] or steps
    held = [(step, {name for word in step.words[1:] for name in _names(word)}) for step in own]
    options_first = sorted(named, key=lambda each: not each.startswith("-"))
    return next(((s, name) for name in options_first for s, names in held if name in names), None)


def _names(word: str) -> list[str]:
    """Return the names under which an error may quote an argument: `-oP` also holds `-P`."""
    word = unquoted(word)
    letters = [f"-{each}" for each in word[1:]] if re.fullmatch(r"-[A-Za-z]{2,4}", word) else []
    return [*word.partition("=")[0].split(",")[:20], *letters]


def _form(step: Step, kind: FailureKind, name: str = "") -> str:
    if kind == "glob":
        return kind
    if kind == "missing":
        return " ".join((kind, *(each for each in step.variables if "PATH=" in each), step.program))
    if name or kind == "blocked":
        return " ".join((kind, *step.head, name))
    if step.head == ("git", "add"):  # It fails for some folders, and works for all others.
        last = [posixpath.dirname(each) for each in step.arguments if is_path(each)][-1:]
        return " ".join((*step.head, *last, *{"-f", "--force"}.intersection(step.words)))
    if kind == "request":
        address = next(filter(is_path, step.words[1:]), "")
        return " ".join(
            (kind, *step.head, shape(address).partition("?")[0], "write" * writes(step))
        )
    arguments = ("PATH" if is_path(e) and " " not in e else shape(e) for e in step.words[1:])
    return " ".join((*step.variables, step.program, *dict.fromkeys(arguments)))


def _without_arguments(line: str, step: Step) -> str:
    if not re.search(_NO_FILE, line):  # There the file's name is the cause.
        for word in filter(is_path, step.words[1:]):
            line = line.replace(unquoted(word), "PATH")
    return shape(re.sub(r"(?<![\w.])[~/][^\s:'\"]*/", "", line))
