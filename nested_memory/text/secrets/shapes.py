"""Find the secrets that their issuers give a recognizable shape."""

import re
from collections.abc import Iterator

from nested_memory.text.secrets.values import Span, parts

_SHAPES = (
    r"sk-(?:ant|proj|svcacct|admin|or|live|test|lf)-[\w-]{8,}+",  # Anthropic, OpenAI, OpenRouter
    r"sk[-_][A-Za-z0-9]{20,}+",
    r"[sr]k_(?:live|test)_\w{10,}+|whsec_\w{16,}+",  # Stripe
    r"gh[pousr]_\w{20,}+|github_pat_\w{20,}+",
    r"gl(?:pat|rt|dt|ptt|cbt)-[\w-]{16,}+",  # GitLab
    r"xox[abcdeprs]-[\w-]{10,}+|xapp-[\w-]{16,}+",  # Slack
    r"(?<=hooks\.slack\.com/services/)[\w/]{16,}+",
    r"(?<=discord\.com/api/webhooks/)[\w/-]{16,}+",
    r"(?<=office\.com/webhookb2/)[\w/@-]{16,}+",
    r"(?i:AKIA[A-Z0-9]{16})\b|ASIA[A-Z0-9]{16}\b|LTAI[A-Za-z0-9]{12,20}\b",  # AWS, Alibaba
    r"(?i:AIza)[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{16,}+|1//0[\w-]{30,}+",  # Google
    r"(?:npm|hf|gsk|r8|sbp|shp(?:at|ss|ca)|do[opr]_v1|lin_api|ntn|secret|rubygems|nfp|rnd|pul"
    r"|sntry[su]|glsa|glc|figd|phx|pscale_(?:tkn|pw)|sb_secret|lsv2_(?:pt|sk))_[A-Za-z0-9]{28}\w*+",
    r"(?:xai|pplx|tvly|nvapi|pul|PMAK|NRAK|xkeysib|sq0atp|sq0csp|tskey-\w{3,6})-[\w-]{22,}+",
    r"pypi-Ag[\w-]{20,}+|dckr_pat_[\w-]{20,}+|hv[sb]\.[\w-]{20,}+|dp\.(?:st|pt)\.[\w.-]{30,}+",
    r"ATATT3[\w=-]{30,}+|dapi[a-f0-9]{32}\b|AGE-SECRET-KEY-1\w{50,}+|\w{14}\.atlasv1\.[\w-]{40,}+",
    r"SG\.[\w-]{16,64}+\.[\w-]{16,}+",  # SendGrid
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}+",  # Telegram
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",  # JSON web token
    r"\$(?:2[aby]\$\d\d|apr1|[56y]|argon2id?)\$[\w./$=,+]{20,}+",  # A password's hash
)
HINTS = (
    *("-", "_", "/", "$", ":aa", "akia", "asia", "ltai", "aiza", "atatt", "dapi", "eyj"),
    *("ya29.", "hvs.", "hvb.", "dp.", ".atlasv1.", "sg."),
)
_TOKEN = rf"(?a)(?<![\w-])(?=[\w$]\S{{13}})(?:{'|'.join(_SHAPES)})"
_LONGEST_WORD = 14
# A key that was cut off has no last line; then all that could be its body goes.
_PRIVATE_KEY = (
    r"(?s)-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{1,50}-----|(?:(?:\s|\\n)*+[A-Za-z0-9+/=]{16,}+)++)"
    r"|Private-Lines: \d++(?:\s++[A-Za-z0-9+/=]{16,}+)++"
)


def private_keys(text: str) -> Iterator[Span]:
    return (match.span() for match in re.finditer(_PRIVATE_KEY, text))


def tokens(text: str) -> Iterator[Span]:
    return (match.span() for match in re.finditer(_TOKEN, text) if not _is_name(match[0]))


def _is_name(token: str) -> bool:
    """Return whether the token is made of words or masked, like the package sk-test-helpers."""
    words = parts(token)
    if token.lower().endswith("xxxxxx"):
        return True
    pronounceable = all(
        len(each) <= _LONGEST_WORD and not re.search("[^aeiouy]{5}|abcd", each) for each in words
    )
    return pronounceable and bool(re.fullmatch("[a-z_-]+", token))
