from dataclasses import fields
from datetime import time

import pytest

from nested_memory import paths
from nested_memory.config import Settings, load_settings
from nested_memory.errors import NestedMemoryError
from scripts.harness import REPO

CLEAN = 'provider = "offline"\nl1_threshold = 7\nauto_l4 = false\ndaily_at = "02:30"\n'


def test_a_flag_beats_the_environment_which_beats_the_file(home, monkeypatch):
    assert load_settings().db == home.path / ".nested-memory.db"
    home.config.write_text('db = "file.db"')
    assert load_settings().db == home.config.with_name("file.db")
    monkeypatch.setenv("NESTED_MEMORY_DB", "~/env.db")
    assert load_settings().db == home.path / "env.db"
    assert load_settings(db="flag.db").db == home.work / "flag.db"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        b'provider = "Offline"\nl1_threshold = "7"\nauto_l4 = "no"\ndaily_at = 02:30:00',
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(home, saved):
    home.config.write_bytes(saved)
    settings = load_settings()
    assert (settings.provider, settings.threshold(1)) == ("offline", 7)
    assert (settings.auto_l4, settings.daily_at) == (False, time(2, 30))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"provider = offline", "line 1"),
        (b'provider = "gpt"', "provider takes one of auto, claude-cli"),
        (b"l1_treshold = 5", "'l1_treshold' is no setting"),
        (b"l1_threshold = 0", "l1_threshold takes a number from 1"),
        (b"backups = 1.5", "backups takes a whole number"),
        (b"Backups = 2", "'Backups' is no setting"),
        (b'daily_at = "25:00"', "daily_at takes a local time"),
        (b"db = 5", "db takes a path"),
        (b'\nproject = "caf\xe9"', "line 2: not UTF-8"),
        pytest.param(b"a = " + b"[" * 5000, "nested too deeply", id="deep"),
        pytest.param(b"#" * 2_000_000, "over the limit", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(home, saved, cause):
    home.config.write_bytes(saved)
    with pytest.raises(NestedMemoryError, match=cause) as raised:
        load_settings()
    assert str(home.config) in str(raised.value)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("NESTED_MEMORY_DAILY_TOKENS", "lots")
    with pytest.raises(NestedMemoryError, match="NESTED_MEMORY_DAILY_TOKENS takes a number"):
        load_settings()


@pytest.mark.parametrize(
    ("platform", "folder"),
    [("linux", ".config"), ("darwin", "Library/Application Support"), ("win32", "AppData/Local")],
)
def test_the_config_folder_is_where_each_system_keeps_them(home, monkeypatch, platform, folder):
    monkeypatch.setattr("sys.platform", platform)
    assert paths.config_folder() == home.path / folder / "nested-memory"


def test_every_setting_is_documented():
    page = (REPO / "docs/settings.md").read_text(encoding="utf-8")
    assert [each.name for each in fields(Settings) if f"`{each.name}`" not in page] == [
        "config",
        "typed",
    ]
