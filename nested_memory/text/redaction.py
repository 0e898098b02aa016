"""Remove secrets and `<private>` spans from text.

Secrets are known by their shape or by what they are assigned to, never by entropy: a git SHA
looks as random as a key does. Each pattern starts at a literal and cannot backtrack far, so the
time is linear in the text.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

MARK = "[redacted]"


class Redacted(NamedTuple):
    text: str
    kinds: tuple[str, ...]
    """What was removed, such as `token` or `private span`."""


_TOKEN_SHAPES = (
    r"sk-(?:ant|proj|svcacct|or|live|test)-[\w-]{8,}+",  # Anthropic, OpenAI, OpenRouter
    r"sk-[A-Za-z0-9]{20,}+",
    r"[sr]k_(?:live|test)_\w{10,}+|whsec_\w{16,}+",  # Stripe
    r"gh[pousr]_\w{20,}+|github_pat_\w{20,}+",
    r"gl(?:pat|rt|dt)-[\w-]{16,}+",  # GitLab
    r"xox[abeprs]-[\w-]{10,}+|xapp-[\w-]{16,}+",  # Slack
    r"(?<=hooks\.slack\.com/services/)[\w/]{16,}+",
    r"(?<=discord\.com/api/webhooks/)[\w/-]{16,}+",
    r"(?i:AKIA[A-Z0-9]{16})\b|ASIA[A-Z0-9]{16}\b",  # AWS
    r"(?i:AIza)[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{16,}+",  # Google
    r"(?:npm|hf|gsk|r8|sbp|shpat|dop_v1|lin_api|ntn)_[A-Za-z0-9]{28,}+",
    r"xai-[A-Za-z0-9]{32,}+|pypi-Ag[\w-]{20,}+|dckr_pat_[\w-]{20,}+|hvs\.[\w-]{20,}+",
    r"SG\.[\w-]{16,64}+\.[\w-]{16,}+",  # SendGrid
    r"\d{8,10}:AA[\w-]{30,}+",  # Telegram
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",  # JSON web token
)
_TOKEN_SIGNS = ("-", "_", "/", ":aa", "akia", "asia", "aiza", "ya29.", "hvs.", "sg.", "eyj")
_TOKEN = re.compile(rf"(?<![\w-])(?P<secret>{'|'.join(_TOKEN_SHAPES)})", re.ASCII)

_PRIVATE_TAG = re.compile(r"<(/?)private>", re.IGNORECASE)
# A key that was cut off has no last line; then all that could be its body goes.
_PRIVATE_KEY = re.compile(
    r"(?P<secret>-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{1,50}-----|(?:(?:\s|\\n)*+[A-Za-z0-9+/=]{16,}+)*+))",
    re.DOTALL,
)
# A password may hold `@` or `/`, so it runs to the last `@`; a port number is no password.
_URL_PASSWORD = re.compile(r"""://[^\s/:@]{0,200}+:(?!\d++[/,])(?P<secret>[^\s"']{1,200})@""")
_USER_OPTION = re.compile(
    r""" (?:-u|--user) ["']?[\w.@-]{1,100}+:(?!\d++\s)(?P<secret>[^\s"']++)"""
)
# Only these programs, since for most `-p` is a port. With a space after it, MySQL's is a prompt.
_PASSWORD_OPTION = re.compile(
    r"(?:\b(?:mysql|mariadb)[\w-]{0,10}+(?: \S{1,100}+){0,10}? -p(?![\d.]++:\d)"
    r"|(?:\bsshpass|\bdocker login(?: \S{1,100}+){0,10}?) -p )"
    r"""["']?(?P<secret>[^\s"'`]{3,}+)"""
)
_HEADER = re.compile(
    r"(?:\bBearer|Authorization[\"']?:[ ]?[\"']?(?:Basic|Token)) (?P<secret>[\w.~+/=-]{8,}+)",
    re.IGNORECASE | re.ASCII,
)
_ASSIGNMENT = re.compile(
    r"(?:(?P<password>pass(?:word|wd|phrase)|[_;](?:pwd|pass)|密码|口令)"
    r"|secret(?:_key_base)?|token|credentials?|密钥"
    r"|(?:api|access|secret|private|auth|signing|encryption|master|account|license)[ _-]?key"
    r"|(?P<any_key>_key))"
    r"[\"'*`]{0,2}(?P<sign>[ \t]{0,8}(?::=|=>|=(?!=)|:(?!:)|：)[ \t*]{0,8}| is |是|为| )"
    r"""(?:(?P<quote>["'`])(?P<quoted>(?:(?!(?P=quote)).){1,500}+)(?P=quote)"""
    r"""|["'`]?(?P<secret>[!#-&(-_a-~]++))""",
    re.IGNORECASE,
)
# What stands in for a secret: a variable, a placeholder, a path, a call or a type.
_REFERENCE = re.compile(
    r"\$[A-Z_]+\b|\$[{(]|[<{]|%\w+%|%s|\[redacted|\*+$|\.\.\.|[~.]?/[a-z._-]+/"
    r"|[A-Za-z_.]+[(\[]|(?:self|this|process|os|settings|config|args)\."
    r"|(?i:none|null|true|false|str|string|required|optional)$"
)


def redact(text: str) -> Redacted:
    kinds: list[str] = []
    public = _without_private_spans(text)
    if public != text:
        kinds.append("private span")
    lower = public.lower()
    for kind, pattern, is_secret, signs in _RULES:
        if not any(sign in lower for sign in signs):
            continue
        cleaned = _replace(public, pattern, is_secret)
        if cleaned != public:
            kinds.append(kind)
        public = cleaned
    return Redacted(public, tuple(dict.fromkeys(kinds)))


def _without_private_spans(text: str) -> str:
    """A span that is never closed runs to the end: better to lose a note than to leak one."""
    kept, start, depth = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            if not depth:
                kept.append(text[start : tag.start()])
            depth += 1
        elif depth:
            depth -= 1
            start = tag.end()
    return "".join(kept) + ("" if depth else text[start:])


def _replace(
    text: str, pattern: re.Pattern[str], is_secret: Callable[[re.Match[str]], bool]
) -> str:
    kept, copied, position = [], 0, 0
    while match := pattern.search(text, position):
        start, end = match.span("secret" if match["secret"] else "quoted")
        if is_secret(match):
            kept += [text[copied:start], MARK]
            copied = position = end
        else:  # The value may itself be the name in an assignment, as in `secret: token=…`.
            position = max(start, end - 40)
    return "".join(kept) + text[copied:]


def _is_literal(match: re.Match[str]) -> bool:
    return not _REFERENCE.match(match["secret"])


def _looks_random(value: str) -> bool:
    return any(c.isdigit() for c in value) and any(c.isalpha() for c in value)


def _is_credential(match: re.Match[str]) -> bool:
    return _looks_random(match["secret"]) or match[0].lower().startswith("authorization")


def _is_assigned_secret(match: re.Match[str]) -> bool:
    value = match["quoted"] or match["secret"].rstrip(".,;)")
    if _REFERENCE.match(value):
        return False
    if match["sign"] == " ":  # `--password hunter2`
        return match.string.endswith("--", 0, match.start()) and not value.startswith("-")
    if match["any_key"]:  # Most names that end so are a cache's or a table's.
        return len(value) >= 20 and _looks_random(value) and ":" not in value
    if match["password"]:
        return len(value) >= 3 and (_assigns(match) or any(c.isdigit() for c in value))
    if value.isdigit():  # `max_token=100000`
        return len(value) > 12
    return len(value) >= 6 and (_assigns(match) or (len(value) >= 12 and _looks_random(value)))


def _assigns(match: re.Match[str]) -> bool:
    """Whether this is code or configuration. In prose, the value must also look the part."""
    if match["sign"] == " is ":
        return bool(match["quoted"] and match["password"])
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\n", "\r")
    lone_word = ends_line and match["password"] and not match[0].endswith(".")
    return "=" in match["sign"] or bool(match["quoted"] or lone_word)


class _Rule(NamedTuple):
    kind: str
    pattern: re.Pattern[str]
    is_secret: Callable[[re.Match[str]], bool]
    signs: tuple[str, ...]
    """Text that has none of these, in lower case, cannot match. An import skips most rules so."""


_SECRET_WORDS = ("pass", "pwd", "secret", "token", "credential", "key", "密", "口令")
_RULES = (
    _Rule("private key", _PRIVATE_KEY, _is_literal, ("-----begin",)),
    _Rule("token", _TOKEN, _is_literal, _TOKEN_SIGNS),
    _Rule("token", _HEADER, _is_credential, ("bearer", "authorization")),
    _Rule("URL password", _URL_PASSWORD, _is_literal, ("://",)),
    _Rule("URL password", _USER_OPTION, _is_literal, (" -u", " --user")),
    _Rule("assigned secret", _PASSWORD_OPTION, _is_literal, (" -p",)),
    _Rule("assigned secret", _ASSIGNMENT, _is_assigned_secret, _SECRET_WORDS),
)
