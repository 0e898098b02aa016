import io
import stat
import sys

import pytest

from nested_memory.config import load_settings
from nested_memory.providers import credentials
from tests.install.support import script, snapshot


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_choice_is_written_among_the_users_comments(home, nmem):
    home.config.write_text('# Mine.\nProvider = "auto"  # for now\nbackups = 5\n')
    nmem("setup", "--yes", "--provider", "offline")
    assert home.config.read_text() == '# Mine.\nProvider = "offline"  # for now\nbackups = 5\n'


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
    assert "spends your subscription" in nmem("setup")
    assert load_settings().provider == chosen


def test_an_unknown_provider_is_wrong_usage(home, nmem):
    assert "claude-cli" in nmem("setup", "--yes", "--provider", "gpt", exits=2)
    assert snapshot(home) == {}


@pytest.mark.parametrize(
    ("provider", "advice"), [("anthropic", "no API key yet"), ("claude-cli", "was not found")]
)
def test_it_says_what_the_provider_still_needs(nmem, provider, advice):
    assert advice in nmem("setup", "--yes", "--provider", provider)


def test_it_says_when_the_environment_overrules_the_choice(nmem, monkeypatch):
    monkeypatch.setenv("NESTED_MEMORY_PROVIDER", "anthropic")
    assert "beats config.toml" in nmem("setup", "--yes", "--provider", "offline")


def test_the_key_goes_to_one_private_file_until_uninstall(home, nmem, model):
    path = credentials.key_path(load_settings())

    said = nmem("setup", "--yes")

    assert str(path) in said
    assert "dummy-key" not in said
    assert [file for file, content in snapshot(home).items() if b"dummy-key" in content] == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert str(path) not in nmem("setup", "--yes")
    nmem("uninstall", "--yes")
    assert not path.exists()


def test_offline_saves_no_key(nmem, model):
    nmem("setup", "--yes", "--provider", "offline")
    assert not credentials.key_path(load_settings()).exists()


def test_only_offline_by_choice_promises_that_nothing_leaves_the_machine(nmem):
    assert "Nothing leaves" in nmem("setup", "--dry-run", "--provider", "offline")
    by_default = nmem("setup", "--dry-run", "--provider", "auto")
    assert "Nothing leaves" not in by_default
    assert "go to the API" in by_default
