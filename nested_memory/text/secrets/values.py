"""Judge a name and a value: how surely they are those of a secret."""

import base64
import re
from enum import Enum, auto
from functools import lru_cache

# Judge a value by itself: whether it looks like a key, like a password, or like neither.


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


# Judge a name: how surely the value that it is given is a secret.


class Holds(Enum):
    PASSWORD = auto()
    """Any value, even one that a sentence gives."""
    SECRET = auto()
    """Any value in code or configuration."""
    AMBIGUOUS = auto()
    """A value that is no plain word: a lexer has tokens too, and a compiler has passes."""
    KEY = auto()
    """Only a value that looks generated."""


PASSWORD_IN_OTHER_LANGUAGES = (
    *("kennwort", "wachtwoord", "contraseña", "senha", "пароль"),
    *("密码", "密碼", "口令", "パスワード", "비밀번호"),
)
KEY_IN_OTHER_LANGUAGES = ("密钥", "秘钥", "令牌", "トークン", "токен")

_KINDS = {
    Holds.PASSWORD: (
        r"\w*pass(?:wor[dt]|wd|phrase|code)|(?:require|store|key|ssh|root|db)pass|masterauth|passe"
        rf"|\w+ (?:pass|pwd?)|pwd|psk|{'|'.join(PASSWORD_IN_OTHER_LANGUAGES)}"
    ),
    Holds.SECRET: (
        r"\w*secret|(?:api|access|secret|private|auth|signing|encryption|master|account|license"
        r"|subscription|admin|app|preshared) ?key"
        r"|(?:api|access|auth|refresh|bot|bearer|admin) ?token"
    ),
    Holds.AMBIGUOUS: rf"\w*token|credentials?|creds|pass|pw|{'|'.join(KEY_IN_OTHER_LANGUAGES)}",
    Holds.KEY: (
        r"keys?|(?:api|access) ?keys|t?otp seed|dockerconfigjson|auth|authorization|sig|signature"
        r"|salt|pepper|pat|secrets|tokens|cookie|sid"
        r"|\w*sess(?:ion)?id"
    ),
}
_VARIANT = re.compile(
    r"\d+|[a-z]|prod|production|live|dev|development|stage|staging|test|qa|uat|local|old|new|primary"
    r"|secondary|backup|admin|root|ro|rw|value|data|base|plain|raw|hex|string|confirmation|eu|us"
)
_ABOUT_IT = re.compile(
    r"(?:file|path|dir|name|id|url|uri|endpoint|type|kind|len|length|size|min|max|count|limit|policy"
    r"|field|header|env|var|ref|arn|ttl|timeout|regex|pattern|label|prompt|format|prefix|version"
    r"|algorithm|fingerprint|hasher|encoder|error|message|command|provider|helper|manager)s?|expir\w+"
)
_NOT_SECRET = re.compile(
    r"public|pub|publishable|site|cache|primary|foreign|partition|sort|idempotency|object|routing|row"
    r"|dedup|host|gpg|project|issue|page|next|continuation|pad|eos|bos|unk|sep|cls|mask|by|has|is"
    r"|first|second|single|multi|render|proxy|fastcgi|uwsgi|grpc|old|commit|design"
)


@lru_cache(maxsize=1_000)
def holds(name: str) -> Holds | None:
    """Return what the name says of its value, or None if it does not name a secret."""
    if name in ("PWD", "OLDPWD", "NOPASSWD") or name.lower() == "1password":
        return None
    words = [name.lower()] if name.isalpha() and not name.isascii() else parts(name)
    for end in range(len(words), 0, -1):
        if kind := _kind(words[:end]):
            is_variant = all(_VARIANT.fullmatch(each) for each in words[end:])
            return kind if is_variant else Holds.KEY
        if _ABOUT_IT.fullmatch(words[end - 1]):  # PASSWORD_FILE, token_url
            return None
    return None


def _kind(words: list[str]) -> Holds | None:
    """Return the kind of secret that the last word or two name."""
    last, pair = words[-1], " ".join(words[-2:])
    excluded = len(words) > 1 and _NOT_SECRET.fullmatch(words[-2])
    if excluded and last in ("key", "keys", "token", "pass", "signature"):
        return None
    return next(
        (
            kind
            for kind, names in _KINDS.items()
            if re.fullmatch(names, last) or re.fullmatch(names, pair)
        ),
        None,
    )
