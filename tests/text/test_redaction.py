import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nested_memory.text.secrets import MARK, redact
from scripts.harness import samples

BODY = "a1B2c3D4e5F6g7H8i9J0" * 2
PEM = "-----BEGIN RSA PRIVATE" + " KEY-----"

SECRETS = [
    ("key {}", "sk-ant" + "-api03-" + BODY),
    ("key {}.", "sk-" + BODY),
    ("({})", "ghp" + "_" + BODY),
    ("{}", "github_pat" + "_11" + BODY),
    ("{}", "glpat" + "-" + BODY),
    ("{}", "xoxb" + "-1234-5678-" + BODY),
    ("{}", "sk_live" + "_" + BODY),
    ("id {} here", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("{}", "AIza" + BODY),
    ("{}", "hf" + "_" + BODY),
    ("{}", "npm" + "_" + BODY),
    ("我的密钥{}不要泄露", "sk-ant" + "-" + BODY),
    ("{}", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + BODY),
    ("https://hooks.slack.com/services/{}", "T000/B000/" + BODY),
    ("curl -H 'Authorization: Bearer {}'", BODY),
    ("Authorization: Basic {}", "dXNlcjpwYXNz"),
    ("curl -u admin:{} localhost", "hunter2"),
    ("mysqldump -u root -p{} shop", "hunter2"),
    ("sshpass -p {} ssh deploy@web", "hunter2"),
    ("docker login -u ci -p '{}' registry.internal", "hunter2"),
    ("postgres://app:{}@db.internal:5432/shop", "hunter2"),
    ("postgres://app:{}@db.internal/shop", "p@ss/w0rd"),
    ("redis://:{}@cache", "swordfish"),
    ("export API_KEY={}", "abcdefgh"),
    ("export AWS_SECRET_ACCESS_KEY={} # prod", "wJalr/K7MDENG+" + BODY),
    ("export STRIPE_KEY={}", BODY),
    ("DB_PASSWORD={}", "correcthorse"),
    ("DB_PASSWORD='{}'", "correct horse battery"),
    ("DB_PASSWORD={}", "$ecret99"),
    ("DB_PASSWORD={}", "Tr0ub(4dor"),
    ("password: {}", "Tr(ub4dor&3"),
    ("password: {}", "<zSe,!gF[2D_ru;3"),
    ("password = '{}'", "$X9.WrF^ah.ZB4(D"),
    ("password = '{}'", "Summer 2024!"),
    ("password:\u00a0“{}”", "hunter2"),
    ('api_key=SecretStr("{}")', BODY),
    ("password = {} for staging", "correcthorse"),
    ('{{"client_secret": "{}", "port": 80}}', "open sesame"),
    ("password: {}\nuser: app", "swordfish"),
    ("the password is {} on staging", "hunter2"),
    ("mysql --password {} shop", "swordfish"),
    ("Server=db;Pwd={}", "swordfish"),
    ("GET /feed?access_token={}", BODY),
    ("secret: token={}", "abcdefgh"),
    ("数据库密码是{}，别忘了", "hunter2"),
    ("before {} after", f"{PEM}\nProc-Type: 4,ENCRYPTED\n{BODY}\n-----END RSA PRIVATE KEY-----"),
    ("cut off: {} and so on", f"{PEM}\n{BODY}\n{BODY}"),
]


@pytest.mark.parametrize(("frame", "secret"), SECRETS)
def test_a_secret_goes_and_the_words_around_it_stay(frame, secret):
    result = redact(frame.format(secret))
    assert result.text == frame.format(MARK)
    assert result.kinds
    assert redact(result.text) == (result.text, ())


@pytest.mark.parametrize(
    "text",
    [
        "fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "request 123e4567-e89b-12d3-a456-426614174000 failed",
        "the token bucket holds 50",
        "set max_tokens=4096 and max_token=100000",
        "token = get_token(user)",
        "token = self.next_token",
        "API_KEY=$API_KEY and TOKEN=${GITHUB_TOKEN} and PASSWORD=<yours>",
        'api_key = os.environ["API_KEY"]',
        "password: str",
        "The password is stored in the vault.",
        "The password is bcrypt-hashed.",
        "Password: rotate it every quarter",
        "The refresh token: expires after 30 days",
        "private_key=~/.ssh/id_ed25519",
        "cache_key=user:42 and PRIMARY_KEY=id",
        "http://localhost:8080/users/@me and git@example.com:shop/api.git",
        "a risk-assessment-2026-for-the-whole-team and task-management-system",
        "Bearer authentication is required",
        "PWD=/srv/app",
    ],
)
def test_ordinary_text_is_left_as_written(text):
    assert redact(text) == (text, ())


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("a <private>b</private>c", "a c"),
        ("a <PRIVATE>b\nb</Private>c<private>d</private>", "a c"),
        ("a <private>b<private>c</private>d</private>e", "a e"),
        ("a <private>never closed", "a "),
    ],
)
def test_private_spans_are_removed(text, public):
    assert redact(text) == (public, ("private span",))


@pytest.mark.parametrize("sample", list(samples.samples(samples.SECRETS, seed=0)))
def test_each_form_of_secret_is_removed_and_a_second_pass_changes_nothing(sample):
    assert not samples.leaks(sample)
    assert not redact(redact(sample.text).text).kinds


@pytest.mark.parametrize("sample", list(samples.samples(samples.LOOK_ALIKES, seed=0)))
def test_each_look_alike_is_left_as_written(sample):
    assert redact(sample.text) == (sample.text, ())


PIECES = st.sampled_from(["password", "token", "=", ": ", '"', " ", "\n", "://", "@", PEM, "a1"])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(PIECES | st.text(max_size=5)), st.lists(PIECES))
def test_a_token_goes_whatever_surrounds_it(before, after):
    token = "ghp" + "_" + BODY
    assert token not in redact(f"{''.join(before)} {token} {''.join(after)}").text


@pytest.mark.parametrize(
    "command",
    ["mysql -u root -p shop", "docker run mysql -p3306:3306", "sshpass -p $PASSWORD ssh -p 22 web"],
)
def test_a_p_option_that_holds_no_password_stays(command):
    assert redact(command).text == command
