"""Judge a name: how surely the value that it is given is a secret."""

import re
from enum import Enum, auto
from functools import lru_cache

from nested_memory.text.secrets.values import parts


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
