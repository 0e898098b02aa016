"""Find the values that code, configuration or a sentence gives to the name of a secret."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass

from nested_memory.text import english
from nested_memory.text.secrets import names, syntax, values
from nested_memory.text.secrets.names import Holds
from nested_memory.text.secrets.values import Span

_OTHER_LANGUAGES = (*names.PASSWORD_IN_OTHER_LANGUAGES, *names.KEY_IN_OTHER_LANGUAGES)
HINTS = (
    *("pass", "pw", "psk", "secret", "token", "cred", "key", "auth", "sig", "salt", "pepper"),
    *("_pat", "cookie", "sess", "sid", "dockerconfigjson", "seed", *_OTHER_LANGUAGES),
)
_NAME_END = rf"(?:{'|'.join(HINTS)})(?a:[\w.-]{{0,60}}+)(?<![.-])"
_NAME_CHARACTERS = f"{string.ascii_letters}{string.digits}_.-"
_KEY_WORDS = ("design ", "api ", "access ", "secret ", "private ", "license ")
_EXPRESSION = re.compile(
    r"[\w.:$@>?!&*-]*+[(\[<](?:[\"'{]|.*[)\]>,](?:$|[.,;:!?)\]])|$)"
    r"|[@$&*]?[A-Za-z_]++(?:(?:\??\.|::|->)[A-Za-z_]\w*+)++!?$|(?:[a-z]++\.){2,}+\d++$"
)
_STATE_WORDS = """
    any argument await bcrypt blank bool boolean bytes changed correct default disabled empty
    enabled encrypted expired failed false field flag hashed hidden incorrect int invalid lambda
    missing nil none null number object ok option optional parameter prompt required reset scrypt
    set str string text true typeof unchanged undefined unknown unset valid varchar wrong yes
"""
_NO_VALUE = frozenset(_STATE_WORDS.split()) | english.FUNCTION_WORDS
_SECRET_WORD = re.compile(r"pass\w*|pwd?|secrets?|tokens?|keys?|cred\w*|auth")


@dataclass(frozen=True)
class _Name:
    text: str
    holds: Holds
    before: str


@dataclass(frozen=True)
class _Assignment:
    name: str
    holds: Holds
    value: str
    is_quoted: bool
    form: str
    """The group of `syntax.ASSIGNED` that stands between the name and the value."""
    separator: str
    before: str
    """The rest of the line before the name, and `after` that after the value."""
    after: str


def find(text: str) -> Iterator[Span]:
    position = 0
    names_in, assigned = re.compile(_NAME_END), re.compile(syntax.ASSIGNED)
    wrapped = re.compile(syntax.WRAPPED)
    lower = text.replace("İ", "i").lower()  # No other letter changes its length.
    while keyword := names_in.search(lower, position):
        position = keyword.end()
        inner, plain = wrapped.match(text, position), assigned.match(text, position)
        if not (inner or plain) or not (name := _name(text, *keyword.span())):
            continue
        if span := (inner and _generated(name, inner)) or (plain and _secret(name, plain)):
            yield span
            position = span[1]


def _name(text: str, keyword_start: int, end: int) -> _Name | None:
    """Return the name that the keyword is part of, if it names a secret."""
    keyword = text[keyword_start:end]
    line = text[max(0, keyword_start - 80) : keyword_start].rpartition("\n")[2]
    opening = "" if keyword.lower().startswith(_OTHER_LANGUAGES) else _ending(line)
    holds = names.holds(opening + keyword)
    return _Name(opening + keyword, holds, line.removesuffix(opening)) if holds else None


def _generated(name: _Name, match: re.Match[str]) -> Span | None:
    """Return where a wrapped value stands. It may be an argument, so it must look generated."""
    group = str(match.lastgroup)
    value = match[group]
    if name.holds is Holds.KEY and not _is_key_value(name.text, value):
        return None
    is_secret = values.has_random_run(value) and not values.is_reference(value)
    return (match.start(group), match.end()) if is_secret else None


def _secret(name: _Name, match: re.Match[str]) -> Span | None:
    """Return where the assigned value stands, if it is a secret."""
    text = match.string
    start, written = match.start(str(match.lastgroup)), match["quoted"] or match["bare"]
    in_shell = match["equals"] == "=" and name.text.isupper()
    if match["bare"] and _is_code(written, text[start : start + syntax.READ], in_shell=in_shell):
        return None
    value = match["quoted"] or re.sub(r"(?<![.,;:)}\]])[.,;:)}\]]++$", "", written)
    end = start + len(value)
    form = next(
        each for each in ("field", "block", "equals", "colon", "verb", "space") if match[each]
    )
    assignment = _Assignment(
        name=name.text,
        holds=name.holds,
        value=value,
        is_quoted=bool(match["quoted"]),
        form=form,
        separator=match[form],
        before=name.before,
        after=text[end : end + 40].partition("\n")[0],
    )
    if values.is_reference(match["quoted"] or written) or not _is_secret(assignment):
        return None
    rest = f"{syntax.UNQUOTED}*+" if len(match["bare"] or "") == syntax.READ else ""
    longer = re.compile(rest + (syntax.BLOCK_LINES if form == "block" else "")).match(text, end)
    return start, longer.end() if longer else end


def _is_code(value: str, onward: str, *, in_shell: bool) -> bool:
    """Return whether an unquoted value is an expression. In a shell, a bracket may be literal."""
    is_call = not in_shell and re.match(r"[A-Za-z_.]*\((?:.*[,)({\[]|\s|[\"']|[a-z_. ]*$)", onward)
    is_code = is_call or "](" in value or _EXPRESSION.match(value.rstrip(";."))
    return bool(is_code) and not (values.has_random_run(value) or values.is_scrambled(value))


def _ending(line: str) -> str:
    """Return the part of a name that stands before its keyword."""
    earlier = line.rstrip(_NAME_CHARACTERS)
    word = next((each for each in _KEY_WORDS if earlier.lower().endswith(each)), "")
    return line[len(earlier) - len(word) :]


def _is_secret(given: _Assignment) -> bool:
    value = given.value
    if (
        given.after.startswith(":")
        or values.is_term(value)
        or value.lower().rstrip("!?") in _NO_VALUE
    ):
        return False
    if given.holds is Holds.KEY:
        return _is_key(given)
    if values.is_random(value):
        return True
    if _names_a_variable(given):
        return False
    is_password = given.holds is Holds.PASSWORD
    if value.isdigit():  # A PIN, or else a count.
        return len(value) > 12 or (is_password and len(value) >= 4 and given.form != "space")
    if given.form in ("verb", "space", "block") and not _is_option(given):
        is_literal = given.is_quoted and given.separator.strip() not in (",", "(", "'s")
        spelled = is_literal and value.isalnum() and not given.after.startswith("`")
        return is_password and (values.is_password_like(value) or spelled)
    if values.is_password_like(value):
        return given.name != "PASS" or given.form != "colon"  # A line of a test report.
    return len(value) >= (3 if is_password else 6) and _is_literal_word(given)


def _is_key(given: _Assignment) -> bool:
    """Return whether a name that often holds other things holds a secret here."""
    if given.form == "space" and not _is_option(given):
        return False
    if given.form == "verb" and not given.is_quoted:
        return False
    if given.name.lower() == "auth" and values.is_encoded_login(given.value):
        return True
    # A generated salt may hold spaces, as WordPress's do.
    return _is_key_value(
        given.name, given.value.replace(" ", "") if _is_variable(given) else given.value
    )


def _is_key_value(name: str, value: str) -> bool:
    is_credential = name.isupper() or name.lower().endswith(("auth", "sig"))
    if len(value) < (12 if is_credential else 16) or not values.is_random(value):
        return False
    # Under such a name, a UUID or a path is an id.
    is_id = re.fullmatch(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[a-z]{3,}[:/].*", value)
    return not is_id or name.isupper()


def _is_option(given: _Assignment) -> bool:
    """Return whether a space alone assigns the value, as in `--password x` or a Dockerfile."""
    if given.form == "block":
        return bool(re.search("[|>]", given.separator))
    is_directive = given.name in ("requirepass", "masterauth") or given.name.startswith("-")
    follows = re.search(
        r"(?:^\s*(?:ENV|setx?|setenv)(?: -\w+)?|\bmachine \S+ login \S+|configure set) $",
        given.before,
    )
    return given.form == "space" and bool(is_directive or follows) and given.value[0] != "-"


def _names_a_variable(given: _Assignment) -> bool:
    """Return whether the value is the name of what holds the secret, as in `token = next_token`."""
    if not re.fullmatch(r"[A-Za-z_]\w*(?<!\d)", given.value, re.ASCII):
        return False
    if given.is_quoted or (given.name.isupper() and given.separator == "="):
        return given.value.isupper() and "_" in given.value
    words = values.parts(given.value)
    # Nobody chooses a token, so one that is made of words is a name.
    is_spaced = given.separator == " = " and given.holds is not Holds.PASSWORD
    in_code = is_spaced or given.after[:1] in (",", ")", ";")
    return len(words) > 1 and (in_code or any(map(_SECRET_WORD.fullmatch, words)))


def _is_literal_word(given: _Assignment) -> bool:
    """Return whether a value of plain words is written as code or configuration writes one."""
    if given.is_quoted:
        is_sentence = given.value[0].isupper() and not re.search(r"\d{2}\W?$", given.value)
        is_message = " " in given.value and (
            is_sentence or any(map(_SECRET_WORD.fullmatch, values.parts(given.value)))
        )
        return not is_message and (given.holds is not Holds.AMBIGUOUS or _is_variable(given))
    if given.after[:1] in (",", ")"):  # An argument, or a member of an object.
        return False
    if given.form == "space":  # "Pass --token explicitly."
        return not re.fullmatch("[a-z]+(?:s|ed|ly|ing)", given.value)
    if given.separator == "=" or given.form in ("field", "block"):
        return True
    if " " in given.name or (given.holds is Holds.AMBIGUOUS and not _is_variable(given)):
        return False
    starts_line, ends_line = (
        not given.before.strip(" \t-"),
        not given.after.partition(" #")[0].strip(),
    )
    if given.holds is Holds.PASSWORD:
        return ends_line or (starts_line and given.form == "equals")
    return starts_line and ends_line and (given.form == "equals" or not given.value.istitle())


def _is_variable(given: _Assignment) -> bool:
    """Return whether the name is written as an environment variable is."""
    return given.name.isupper() and "_" in given.name
