import pytest

from nested_memory import install
from nested_memory.config import load_settings
from tests.install.support import read, script, settings_file, write

PLUGIN = {"enabledPlugins": {"nested-memory@nested-memory": True}}


def verdicts():
    return {
        check.name: f"{check.state}: {check.detail}" for check in install.checks(load_settings())
    }


def states():
    return [check.state for check in install.checks(load_settings())]


def test_doctor_asks_for_setup_until_it_has_run(home, nmem, request):
    assert verdicts()["hosts"].startswith("warn")
    script(home.bin / "claude", "exit 1")
    request.getfixturevalue("desktop")
    assert states() == ["warn", "warn", "warn"]

    nmem("setup", "--yes")

    assert states() == ["ok", "ok", "ok"]
    assert "Claude Code hooks" in home.run("doctor", check=False).stdout


@pytest.mark.parametrize(
    ("damage", "verdict"),
    [
        (lambda settings: settings["hooks"].pop("Stop"), "warn: none for Stop"),
        (lambda settings: settings.update(disableAllHooks=True), "warn: disableAllHooks"),
        (
            lambda settings: settings["hooks"]["SessionEnd"][0]["hooks"][0].update(
                command="/x/nmem-hook", args=[]
            ),
            "fail: it runs '/x/nmem-hook', which is missing",
        ),
    ],
)
def test_broken_hooks_are_reported_with_their_cause(home, nmem, damage, verdict):
    nmem("setup", "--yes")
    settings = read(settings_file(home))
    damage(settings)
    write(settings_file(home), settings)
    assert verdicts()["Claude Code hooks"].startswith(verdict)


def test_a_file_that_cannot_be_parsed_is_a_failed_check(home):
    write(settings_file(home), b"{")
    assert verdicts()["Claude Code"].startswith(f"fail: Cannot use {settings_file(home)}")


def test_a_host_on_another_database_is_pointed_out(home, nmem, monkeypatch):
    nmem("setup", "--yes", "--db", "other.db")
    assert states() == ["warn", "warn"]
    assert "other.db" in verdicts()["Claude Code server"]
    monkeypatch.setenv("NESTED_MEMORY_DB", "other.db")
    assert states() == ["ok", "ok"]


def test_the_plugin_alone_is_enough_if_it_can_find_nmem(home):
    write(settings_file(home), PLUGIN)
    assert states() == ["fail", "fail"]
    for name in ("nmem", "nmem-hook"):
        script(home.path / ".local/bin" / name, "exit 0")
    assert states() == ["ok", "ok"]


def test_having_both_the_plugin_and_setup_is_pointed_out(home, nmem):
    write(settings_file(home), PLUGIN)
    assert "stand aside" in nmem("setup", "--yes")
    assert "twice" in verdicts()["Claude Code server"]
    assert "plugin stays on" in nmem("uninstall", "--yes")
