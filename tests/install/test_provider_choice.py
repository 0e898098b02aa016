import io
import stat
import sys

import pytest

from nested_memory import install, providers
from nested_memory.config import load_settings
from nested_memory.providers import anthropic_api, credentials
from tests.install.support import script, snapshot


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_choice_is_written_among_the_users_comments(home, nmem):
    home.config.write_text('# Mine.\nprovider = "auto"  # for now\nbackups = 5\n')
    nmem("setup", "--yes", "--provider", "offline")
    assert home.config.read_text() == '# Mine.\nprovider = "offline"  # for now\nbackups = 5\n'


def test_the_subscription_is_spent_only_when_asked(home, nmem):
    claude = script(home.bin / "claude", "exit 1")
    assert "--provider claude-cli" in nmem("setup", "--yes")
    assert load_settings().provider == "auto"

    nmem("setup", "--yes", "--provider", "claude-cli")
    assert (load_settings().provider, load_settings().claude_command) == ("claude-cli", str(claude))


@pytest.mark.parametrize(
    ("typed", "chosen"), [("what?\nOffline\ny\n", "offline"), ("\ny\n", "auto")]
)
def test_a_terminal_is_offered_the_choice(nmem, monkeypatch, typed, chosen):
    monkeypatch.setattr(sys, "stdin", Terminal(typed))
    assert "the account that it is logged in to" in nmem("setup")
    assert load_settings().provider == chosen


def test_an_unknown_provider_is_wrong_usage(home, nmem):
    assert "claude-cli" in nmem("setup", "--yes", "--provider", "gpt", exits=2)
    assert snapshot(home) == {}


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("anthropic", "no API key yet"),
        ("claude-cli", "was not found"),
        ("openai", "needs OPENAI_BASE_URL"),
        ("vertex", "needs CLOUD_ML_REGION"),
    ],
)
def test_it_says_what_the_provider_still_needs(nmem, name, advice):
    assert advice in nmem("setup", "--yes", "--provider", name)


def test_it_says_when_the_environment_overrules_the_choice(nmem, monkeypatch):
    monkeypatch.setenv("NESTED_MEMORY_PROVIDER", "anthropic")
    assert "beats config.toml" in nmem("setup", "--yes", "--provider", "offline")


def test_the_key_goes_to_one_private_file_until_uninstall(home, nmem, model_in_shell):
    path = credentials.path(load_settings(), anthropic_api.ANTHROPIC)

    said = nmem("setup", "--yes")

    assert str(path) in said
    assert "dummy-key" not in said
    assert [file for file, content in snapshot(home).items() if b"dummy-key" in content] == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert str(path) not in nmem("setup", "--yes")
    nmem("uninstall", "--yes")
    assert not path.exists()


def test_offline_saves_no_key(nmem, model_in_shell):
    nmem("setup", "--yes", "--provider", "offline")
    assert not credentials.path(load_settings(), anthropic_api.ANTHROPIC).exists()


@pytest.mark.parametrize("provider", ["offline", "auto"])
def test_with_no_key_nothing_leaves_the_machine(nmem, provider):
    assert "Nothing leaves" in nmem("setup", "--dry-run", "--provider", provider)


def test_a_terminal_is_told_the_recommendation_and_its_cost_and_enter_spends_nothing(
    home, nmem, monkeypatch
):
    script(home.bin / "claude", "exit 1")
    monkeypatch.setattr(sys, "stdin", Terminal("\ny\n"))

    said = nmem("setup")

    assert "logged in to (recommended)" in said
    assert f"{install.TOKENS_PER_CONVERSATION:,} tokens" in said
    assert providers.provider_name(load_settings()) == "offline"


def test_doctor_asks_for_setup_until_a_login_in_the_shell_is_saved(home, nmem, monkeypatch):
    script(home.bin / "claude", "exit 1")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-login")
    spec = providers.spec("claude-cli")

    before = install.check_provider(load_settings(), spec)
    said = nmem("setup", "--yes", "--provider", "claude-cli")

    assert "CLAUDE_CODE_OAUTH_TOKEN" in before.detail and "nmem setup" in before.remedy
    assert (before.state, install.check_provider(load_settings(), spec).state) == ("warn", "ok")
    assert "dummy-login" not in said
    nmem("uninstall", "--yes")
    assert not credentials.path(load_settings(), spec).exists()
