"""Judge a value by itself: whether it looks like a key, like a password, or like neither."""

import base64
import re

Span = tuple[int, int]

_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
_VARIABLE = re.compile(
    r"\$(?:[A-Z_][A-Z_\d]*|[a-z_]+|\d|env:\w+)(?![\w$!@#%^*])|[$#%]\{|\$\(|\{[{\w.]*+(?:[}\[(]|$)|\{\{"
    r"|<[^>]*+(?:>|$)|%\w+%|%[s(]|\[redacted|\[[A-Za-z_ -]*+(?:\]|$)|![A-Za-z]+$|[&*][a-z_]+$"
    r"|&(?:[A-Z][a-z]+)+(?![a-zA-Z\d])"
)
_LOCATION = re.compile(r"(?:~|\.{0,2})/[a-z._-]+(?:/|$)|[A-Z]:\\|\w+://|arn:|[\w./-]+\.[a-z]{2,4}$")
_MASK = re.compile(r"\.\.\.|…|\*{3}|•|[xX]{4}|^\W*$")
_TERM = re.compile(
    r"(?:argon2|pbkdf2|sha-?\d|md5|aes-?\d|rsa-?\d|[hrep]s\d{3}|ed25519|base\d\d|utf-?\d|oauth\d|2fa"
    r"|x\.?509|u?int\d|uuid-?v?\d|v\d|\d+-[a-z]{3}|\d+(?:ms|[smhdx]|st|nd|rd|th)$)[a-z\d-]*$",
    re.IGNORECASE,
)
_PLACEHOLDER_WORDS = """
    a access an api app auth bearer client db dummy example fake foo bar goes here id insert
    key me my new of old pass passphrase passwd password placeholder pw pwd real redacted replace
    sample secret some test the token user value with your
"""
_PLACEHOLDERS = frozenset(_PLACEHOLDER_WORDS.split())


def parts(name: str) -> list[str]:
    """Return the words and numbers of an identifier, in lower case."""
    return [each.lower() for each in _PART.findall(name)]


def is_reference(value: str) -> bool:
    """Return whether the value only stands for a secret: a variable, a path or a placeholder."""
    if is_scrambled(value):
        return False
    if _VARIABLE.match(value) and not (value[0] in "<[{$" and _is_random_run(value[1:])):
        return True
    if has_random_run(value):
        return bool(re.match(r"\w+://|arn:", value))
    words = parts(value)
    placeholder = words[:1] == ["your"] or _PLACEHOLDERS.issuperset(words)
    return placeholder or bool(_LOCATION.match(value) or _MASK.search(value))


def has_random_run(value: str) -> bool:
    """Return whether the value has a stretch of letters and digits that no person would choose."""
    return any(map(_is_random_run, re.findall(r"[A-Za-z0-9]{12,}", value)))


def is_random(value: str) -> bool:
    """Return whether the value looks generated, as a key does."""
    if " " in value or len(value) < 12:
        return False
    return _is_choppy(value) or has_random_run(value)


def is_scrambled(value: str) -> bool:
    """Return whether the value looks like a generated password, whose brackets mean nothing."""
    has_symbols = re.search(r"\w[^\w\s]*[!@#$%^&*+?<>;=(\[{)\]}][^\w\s]*\w", value[:100])
    has_both_cases = value not in (value.lower(), value.upper())
    return bool(has_symbols) and has_both_cases and " " not in value and _is_choppy(value)


def is_password_like(value: str) -> bool:
    """Return whether the value mixes letters with digits or symbols, as no ordinary word does."""
    if is_random(value):
        return True
    mixed = re.search(r"[^\W\d_]", value) and re.search(r"\d|[!@#$%^&*+].|\w\(\w", value)
    return bool(mixed) and len(value) >= 6 and " " not in value and not _TERM.match(value)


def is_term(value: str) -> bool:
    """Return whether the value names an algorithm, an encoding or a size."""
    return bool(_TERM.match(value)) and not has_random_run(value)


def is_encoded_login(value: str) -> bool:
    """Return whether the value is `name:password` in base64, as Docker and npm store it."""
    try:
        login = base64.b64decode(value, validate=True).decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_choppy(value: str) -> bool:
    """Return whether the value falls into many parts that are too short to be words."""
    words = parts(value)
    lengths = [len(each) for each in words if each.isalpha()]
    return len(words) >= 6 and len(lengths) >= 3 and sum(lengths) < 2.8 * len(lengths)


def _is_random_run(run: str) -> bool:
    if len(run) < 12 or not run.isalnum() or run.isdigit():
        return False
    words = parts(run)
    numbers = sum(each.isdigit() for each in words)
    capitals = len(re.findall("[A-Z]{3,}", run))
    if numbers + capitals >= 3 or len(run) < 2.8 * len(words):
        return True
    letters = re.sub(r"\d", "", run).lower()
    vowels = len(re.findall("[aeiouy]", letters))
    # These nine make up 70% of the letters in English words, and 35% of random ones.
    common = len(re.findall("[etaoinsrl]", letters))
    is_unlike_words = vowels < 0.18 * len(letters) or common < 0.4 * len(letters)
    return len(set(letters)) >= 8 and is_unlike_words
