"""Find the secrets that have a fixed place in a header, an address, a command or a statement."""

import re
from collections.abc import Iterator

from nested_memory.text.secrets import names, values
from nested_memory.text.secrets.values import Span

_HEADER = (
    r"""(?ai)(?:\bBearer|(?P<named>Authorization[\\"'\]]{0,3} ?[:=,] ?[\\"']{0,2})"""
    r"(?:Basic|Bearer|Token|Api-?Key|Bot|Negotiate|SSWS)) (?P<secret>[\w.~+/=|:-]{8,}+)"
)
_COOKIES = (
    r"""(?i)(?:cookie[\\"']{0,2} ?[:=] ?|(?:--cookie| -b) )[\\"']{0,2}"""
    r"""(?P<secret>[\w.-]{1,80}+=[^\s;"'`\\]*+(?:; ?[\w.-]{1,80}+=[^\s;"'`\\]*+){0,50}+)"""
)
# A password may hold `@` or `/`, so it runs to the last `@`; a port number is no password.
_ADDRESS = (
    r"""://[^\s/:]{0,200}+:(?!\d{1,5}+[/,?#])(?P<secret>[^\s"']{1,200})@"""
    r"|://(?P<key>[\w-]{20,200}+)@"
    r"""|(?<![^\s"'`=(])[\w.-]{1,64}+:(?P<dsn>[^\s"']{1,200})@(?:tcp|unix)\("""
    r"""|(?<![^\s"'`=(])(?!mailto|npm)\w{1,64}+:(?!\d++[?#])(?P<bare>[^\s"'/@:]{6,200}+)@(?!sha\d)[a-z]"""
    r"|(?:sqlplus |thin:)\w{1,64}+/(?P<oracle>[^\s@]{1,200}+)@"
)
_USER_OPTION = (
    r""" (?:-u ?|--(?:proxy-)?user[ =])["']?[\w.@-]{1,100}+:(?!\d++\b)(?P<secret>[^\s"'`]++)"""
)
_OTHER_OPTIONS = r"(?:[ \\\n]{1,12}+[^\s|;&]{1,100}+){0,12}?[ \\\n]{1,12}+"
_ARGUMENT = (
    r"""(?:(?P<quote>["'])(?P<quoted>[^\n]{3,200}?)(?P=quote)|(?P<secret>[^\s"'`-][^\s"'`]{2,}+))"""
)
# Only these programs, since for most `-p` is a port. With a space after it, MySQL's is a prompt.
_PASSWORD_OPTIONS = {
    r"(?:mysql|mariadb)[\w-]{0,10}+": r"-p(?![\d.]++:\d)",
    "sshpass": "-p ?",
    r"(?:docker|podman|az|oc|cf|registry) login|mongo(?:sh|dump|restore|import|export)": "-p ",
    "redis-cli": "-a ",
    "sqlcmd|bcp|mosquitto_[ps]ub|(?:un)?zip": "-P ",
    "ldap(?:search|add|modify|delete|whoami)": "-w ",
    "openssl": "(?:-k |pass:)",
    "ConvertTo-SecureString": r"(?:-String )?(?=[\"'])",
    "gh secret set": "(?:-b|--body) ",
}
_BEFORE_ARGUMENT = "|".join(
    (
        *(rf"\b(?:{name}){_OTHER_OPTIONS}{option}" for name, option in _PASSWORD_OPTIONS.items()),
        r"\bsmbclient [^\n%]{0,200}?-U ?[\w\\/.@-]{1,100}+%|\bvault login (?=[\w.-]{20})",
        r"\bnet user \S{1,100}+ (?=\S{1,200}+ /add)",
        r"""(?i:\bset password for \S{1,200}+ ?= ?)(?=["'])""",
        r"\bhtpasswd -\w{0,4}b\w{0,4} \S{1,200}+ \S{1,100}+ ",
        r"""(?i:\bidentified (?:with \w{1,40}+ )?by )(?=["'])""",
        r"""(?:\bauth ?= ?|Auth|\.login)\((?:"[^"\n]{0,100}+"|'[^'\n]{0,100}+'|\w{1,40}+)"""
        r""", ?(?=["'])""",
        r"\becho (?:-n )?(?=[^\n|]{3,200}+\| ?"
        r"(?:sudo -S|(?:sudo )?chpasswd|[^\n|]{0,200}--password-stdin))",
        r"(?m:^[\w.*-]{1,100}+:[56]432:[\w*-]{1,64}+:[\w*-]{1,64}+:)",  # .pgpass
    )
)
_LOGIN_CALL = r"(?:[cC]onnect(?:ion)?|Credentials?|[lL]ogin)\([^(),\n]{1,200}+(,[^()\n]{1,300}+)"
_VALUE_THEN_NAME = (
    r"""(?:- |\{\s{0,80}+)"?value"?: ?["']?(?P<secret>[^\s"']{6,4000}+)["']?,?\s{1,80}+"""
    r"""[\"]?(?:name|key)"?: ?["']?(?P<name>[\w.-]{1,80}+)"""
)
_LOGIN_PAIR = (
    r"(?i)\b(?:(?:log|sign)(?:ged|ed|s)?[ -]?(?:in|on)\b(?: (?:to|at) \S{1,100}+)?"
    r"(?: with| as| is|:)|(?:credentials|creds)(?: are|:)) "
    r"[`\"']?(?P<name>[\w.@+-]{1,100}+)[`\"']? / [`\"']?(?P<secret>[^\s`\"']{3,200}+)"
)
_ACCOUNT = r"admin\w*|root|test\w*|demo|guest|.*[@\d].*"
_SEED_PHRASE = (
    r"(?i:mnemonic|(?:seed|recovery)[ _-]?(?:phrase|words))[\w\"']{0,20}+(?: is| ?[:=]) ?[\"'`]?"
    r"(?P<secret>[a-z]{3,12}+(?: [a-z]{3,12}+){11,23}+)"
)
_TABLE = r"(?m)^(?:[^\n|]*+\|[^\n]*+(?:\n|\Z)){2,}+"

ARGUMENT_HINTS = (
    *(" -p", " -a ", " -w ", " -k ", " -b", "--body", "pass:", "echo ", "432:"),
    *("auth(", "auth=", "auth =", ".login(", "identified ", "set password"),
    *("-securestring", "smbclient", "vault ", "net user"),
)


def headers(text: str) -> Iterator[Span]:
    for match in re.finditer(_HEADER, text):
        secret = match["secret"].rstrip(".:")
        certain = match["named"] or values.is_password_like(secret)
        if certain and not values.is_reference(secret):
            yield match.start("secret"), match.start("secret") + len(secret)


def cookies(text: str) -> Iterator[Span]:
    for match in re.finditer(_COOKIES, text):
        for cookie in re.finditer("=([^;]+)", match["secret"]):
            if values.is_password_like(cookie[1]) and not values.is_reference(cookie[1]):
                yield match.start("secret") + cookie.start(1), match.start("secret") + cookie.end(1)


def addresses(text: str) -> Iterator[Span]:
    for match in re.finditer(_ADDRESS, text):
        form = str(match.lastgroup)
        is_secret = {"key": values.is_random, "bare": values.is_password_like}.get(form, bool)
        if is_secret(match[form]) and not values.is_reference(match[form]):
            yield match.span(form)


def user_options(text: str) -> Iterator[Span]:
    """Yield the password of `-u name:password`. For most programs but curl, that is a group."""
    for match in re.finditer(_USER_OPTION, text):
        is_curl = "curl" in text[max(0, match.start() - 300) : match.start()]
        secret = match["secret"]
        if (is_curl or values.is_password_like(secret)) and not values.is_reference(secret):
            yield match.span("secret")


def login_calls(text: str) -> Iterator[Span]:
    """Yield what looks generated among the later arguments of a call that logs in."""
    for call in re.finditer(_LOGIN_CALL, text):
        for each in re.finditer(r""", ?(["'])([^\s"']++)\1""", call[1]):
            if values.is_random(each[2]) and not values.is_reference(each[2]):
                yield call.start(1) + each.start(2), call.start(1) + each.end(2)


def named_afterwards(text: str) -> Iterator[Span]:
    """Yield the value of a YAML or JSON entry whose `name` follows its `value`."""
    for match in re.finditer(_VALUE_THEN_NAME, text):
        holds, secret = names.holds(match["name"]), match["secret"]
        looks_secret = values.is_random if holds is names.Holds.KEY else values.is_password_like
        if holds and looks_secret(secret) and not values.is_reference(secret):
            yield match.span("secret")


def arguments(text: str) -> Iterator[Span]:
    for match in re.finditer(f"(?:{_BEFORE_ARGUMENT}){_ARGUMENT}", text):
        form = "quoted" if match["quoted"] else "secret"
        if not values.is_reference(match[form]):
            yield match.span(form)


def login_pairs(text: str) -> Iterator[Span]:
    """Yield the password of "log in with name / password"."""
    for match in re.finditer(_LOGIN_PAIR, text):
        secret = match["secret"].rstrip(".,;)")
        is_password = values.is_password_like(secret) or re.fullmatch(_ACCOUNT, match["name"])
        if is_password and not values.is_reference(secret):
            yield match.start("secret"), match.start("secret") + len(secret)


def seed_phrases(text: str) -> Iterator[Span]:
    return (match.span("secret") for match in re.finditer(_SEED_PHRASE, text))


def table_columns(text: str) -> Iterator[Span]:
    """Yield the cells under a heading such as `password`, in Markdown or a database's output."""
    for table in re.finditer(
        _TABLE, re.sub(r"(?m)^[-+ ]++$", lambda rule: "|" * len(rule[0]), text)
    ):
        columns: dict[int, names.Holds] = {}
        for row in re.finditer(r".+", table[0]):
            cells = list(re.finditer(r"(?:^|\|)[ `*]*+([^|`]*[^|`*\s])?[^|]*+", row[0]))
            start = table.start() + row.start()
            for at, cell in enumerate(cells):
                if at in columns and _is_secret_cell(cell[1] or "", columns[at]):
                    yield start + cell.start(1), start + cell.end(1)
            if not columns:
                headings = (
                    (at, names.holds((cell[1] or "")[:80])) for at, cell in enumerate(cells)
                )
                columns = {at: holds for at, holds in headings if holds}
                if not columns and row[0].strip("|"):
                    break


def _is_secret_cell(value: str, holds: names.Holds) -> bool:
    if holds is names.Holds.PASSWORD and re.fullmatch(r"[a-z]{8,}", value):
        return value not in ("required", "optional", "generated") and not values.is_reference(value)
    looks_secret = values.is_random if holds is names.Holds.KEY else values.is_password_like
    return looks_secret(value) and not values.is_reference(value)
