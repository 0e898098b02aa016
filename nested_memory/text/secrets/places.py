"""Find secrets by their shape, by their place in a command or URL, or by their name."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass

from nested_memory.text import languages
from nested_memory.text.secrets import values
from nested_memory.text.secrets.values import Holds, Span, parts

# Find the secrets that their issuers give a recognizable shape.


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
TOKEN_HINTS = (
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


# Find the secrets that have a fixed place in a header, an address, a command or a statement.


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
    *("-securestring", "smbclient", "vault ", "net user", "htpasswd "),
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
        holds, secret = values.holds(match["name"]), match["secret"]
        looks_secret = values.is_random if holds is values.Holds.KEY else values.is_password_like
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
        columns: dict[int, values.Holds] = {}
        for row in re.finditer(r".+", table[0]):
            cells = list(re.finditer(r"(?:^|\|)[ `*]*+([^|`]*[^|`*\s])?[^|]*+", row[0]))
            start = table.start() + row.start()
            for at, cell in enumerate(cells):
                if at in columns and _is_secret_cell(cell[1] or "", columns[at]):
                    yield start + cell.start(1), start + cell.end(1)
            if not columns:
                headings = (
                    (at, values.holds((cell[1] or "")[:80])) for at, cell in enumerate(cells)
                )
                columns = {at: holds for at, holds in headings if holds}
                if not columns and row[0].strip("|"):
                    break


def _is_secret_cell(value: str, holds: values.Holds) -> bool:
    if holds is values.Holds.PASSWORD and re.fullmatch(r"[a-z]{8,}", value):
        return value not in ("required", "optional", "generated") and not values.is_reference(value)
    looks_secret = values.is_random if holds is values.Holds.KEY else values.is_password_like
    return looks_secret(value) and not values.is_reference(value)


# The patterns for what follows a name: a separator, and then a value.


_QUOTE = r"""(?:\\{0,3}["'`]|&quot;)"""
_SPACE = r"[ \t]{0,80}+"
_SEPARATOR = (
    # A field or an element of its own: `name: X` above `value: …`, a plist, XML.
    rf"(?P<field>(?:{_QUOTE})?(?:,| \{{| type=.\w{{1,20}}+.| {{1,80}}+#.{{0,80}}+)?"
    rf"\s{{1,80}}+(?:{_QUOTE})?(?i:value|default)"
    rf"(?:{_QUOTE})?{_SPACE}[:=]{_SPACE}"
    r"|</key>\s{0,80}+<string>"
    r"|[\"']?(?: \w{1,40}+=\"[^\"]{0,200}+\"){0,3}+>\s{0,80}+(?=\S[^<\n]{0,500}+\s{0,80}+</))"
    # YAML, with the value on the next line.
    rf"|(?P<block>:{_SPACE}(?:[|>][+-]?{_SPACE})?\r?\n(?P<indent>{_SPACE}))"
    # The same line: `=` with or without a type, `:`, a verb or a default, or only space.
    rf"|(?:{_QUOTE})?(?:\]|\*\*)?(?:"
    rf"(?P<equals>(?:\??: ?[\w&\[\]| ]{{1,30}}| string)?{_SPACE}(?::=|\?=|=>|=(?!=)){_SPACE}|:-)"
    rf"|(?P<colon>{_SPACE}(?::(?!:)|：)(?:\*\*)?{_SPACE})"
    r"|(?P<verb>(?: (?:for|of|on|to|für|de)(?: [\w.@-]{1,40}+){1,3}?)?"
    r"(?: (?:is now|is|was|to|ist|lautet|est|es|é)\b:?|'s|:| [—–-]| ->| →) "
    r"| ?(?:是|为|は|는|은) ?"
    rf"|[\"']?[)\]]? (?:\|\|=?|\?\?=?|or) (?=[\"'])"
    rf"|(?<=[\"']),{_SPACE}(?=[\"'])|\((?=[\"'])|{_SPACE}\| )"
    r"|(?<![`\"'])(?P<space>[ \t]{1,80}+(?:\\\r?\n[ \t]{0,80}+)?))"
)
UNQUOTED = r"""(?:(?!\\[n"]|</|[&;,]\w{1,30}=|;[\w ]{1,30}=)[^\s"'`\u2000-\uffff]|["'](?=\w))"""
READ = 100
"""So much of an unquoted value is judged. All of it is removed."""
_VALUE = (
    rf"""(?:[bfrN@]?(?P<quote>"{{3}}|{_QUOTE})"""
    r"(?P<quoted>(?:(?!(?P=quote))(?:\\.|.)){1,4000}+)(?P=quote)"
    rf"""|["'`]?(?P<bare>{UNQUOTED}{{1,{READ}}}+))"""
)
ASSIGNED = f"(?:{_SEPARATOR}){_VALUE}"
BLOCK_LINES = r"(?:\r?\n[ \t]++[^\s:]++(?=\r?\n|$))*+"
_GENERATED = r"[\w+/=.~-]{12,4000}+"
# Code puts much between a name and its value: line breaks, brackets, constructors, YAML's tags.
WRAPPED = (
    r"""["']?(?:\[\d{0,4}+\]|\])?(?:: ?[\w&\[\]]{1,30}+)?"""
    rf"{_SPACE}(?::=|=>|[:=])(?:\s{{0,80}}+(?:[(\[\\]|(?:new )?[\w.:]{{1,40}}+\(|\]byte\()){{0,4}}+"
    rf"""\s{{0,80}}+(?:b?["']|\"\"\"\s{{0,80}}+)(?P<quoted>{_GENERATED})"""
    rf"""(?:["'],\s{{0,80}}+["']{_GENERATED})*+(?=\s{{0,80}}+["'](?!:))"""
    rf"|(?:: !!\w{{1,10}}+ |><!\[CDATA\[|(?i:%3D))(?P<bare>{_GENERATED})"
)


# Find the values that code, configuration or a sentence gives to the name of a secret.


_OTHER_LANGUAGES = (*values.PASSWORD_IN_OTHER_LANGUAGES, *values.KEY_IN_OTHER_LANGUAGES)
ASSIGNMENT_HINTS = (
    *("pass", "pw", "psk", "secret", "token", "cred", "key", "auth", "sig", "salt", "pepper"),
    *("_pat", "cookie", "sess", "sid", "dockerconfigjson", "seed", *_OTHER_LANGUAGES),
)
_NAME_END = rf"(?:{'|'.join(ASSIGNMENT_HINTS)})(?a:[\w.-]{{0,60}}+)(?<![.-])"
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
_NO_VALUE = frozenset(_STATE_WORDS.split()) | languages.FUNCTION_WORDS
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
    """The group of `ASSIGNED` that stands between the name and the value."""
    separator: str
    before: str
    """The rest of the line before the name, and `after` that after the value."""
    after: str


def assignments(text: str) -> Iterator[Span]:
    position = 0
    names_in, assigned = re.compile(_NAME_END), re.compile(ASSIGNED)
    wrapped = re.compile(WRAPPED)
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
    holds = values.holds(opening + keyword)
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
    if match["bare"] and _is_code(written, text[start : start + READ], in_shell=in_shell):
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
    rest = f"{UNQUOTED}*+" if len(match["bare"] or "") == READ else ""
    longer = re.compile(rest + (BLOCK_LINES if form == "block" else "")).match(text, end)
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
