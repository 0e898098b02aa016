"""Setup, doctor and uninstall for Codex and Gemini CLI, whose settings may hold comments."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nested_memory import install
from nested_memory.config import load_settings
from nested_memory.hosts import files
from tests.install.support import hook_commands, run_hook, snapshot, write

CODEX, GEMINI = ".codex/config.toml", ".gemini/settings.json"
TOML = """\
# My settings.
model = "gpt"  # For now.

[mcp_servers.docs]
command = 'docs'  # Ours.

[projects."/work/café"]
trust_level = "trusted"
"""
JSONC = """\
{
    // See https://example.com
    "hooks": {
        "SessionStart": [
            {"hooks": [{"type": "command", "command": "echo // hi"}]} /* mine */
        ]
    },
    "theme": "café" // The last.
}
"""


def states(name):
    return [each.state for each in install.checks(load_settings()) if each.name.startswith(name)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), [(CODEX, TOML), (GEMINI, JSONC)], ids=["toml", "json"])
def test_setup_and_uninstall_keep_the_users_file(home, nmem, name, text, newline):
    original = text.replace("\n", newline).encode()
    path = write(home.path / name, original)

    nmem("setup", "--yes")
    wired = path.read_bytes()
    assert b"nested-memory" in wired and wired.count(b"\n") == wired.count(newline.encode())
    assert path.with_name(f"{path.name}.nmem-1.bak").read_bytes() == original
    nmem("setup", "--yes")
    assert path.read_bytes() == wired

    nmem("uninstall", "--yes")
    assert path.read_bytes() == original
    assert [each for each in path.parent.rglob("*.*") if each.suffix != ".bak"] == [path]


@pytest.mark.parametrize(
    "text",
    [
        "",
        'mcp_servers = { docs = { command = "docs" } }',
        '[mcp_servers.docs]\ncommand = "docs"\n[tui]\n[mcp_servers.more]\ncommand = "more"',
        '[mcp_servers.nested-memory]\ncommand = "nmem"\nargs = ["serve"]\n[tui]',
    ],
)
def test_codex_gets_an_optional_server_however_its_tables_are_written(home, nmem, text):
    path = write(home.path / CODEX, text.encode())
    nmem("setup", "--yes")
    before, after = tomllib.loads(text), tomllib.loads(path.read_text())
    before.setdefault("mcp_servers", {}).pop("nested-memory", None)
    ours = after["mcp_servers"].pop("nested-memory")
    assert after.pop("mcp_optional_startup_grace_ms") and after == before and not ours["required"]
    assert "memory_add" in ours["tools"] and "memory_forget" not in ours["tools"]


def test_no_tool_is_allowed_if_the_user_says_so(home, nmem):
    config, settings = write(home.path / CODEX, b""), write(home.path / GEMINI, {})
    nmem("setup", "--yes", "--no-allow-tools")
    assert "approve" not in config.read_text()
    assert not settings.with_name("policies").exists()


def test_the_registered_line_briefs_from_the_chosen_database(home, nmem):
    settings, db = write(home.path / GEMINI, {}), home.path / "Ann's memory.db"
    nmem("setup", "--yes", "--db", db)
    home.run("add", "Orders live in Postgres.", "--layer", "2", "--db", db)
    nmem("setup", "--yes")
    [line] = hook_commands(settings, "SessionStart")
    assert "Postgres" in run_hook(home, line).stdout


def test_doctor_warns_until_codex_is_wired_and_trusts_the_hooks(home, nmem):
    config = write(home.path / CODEX, b"")
    assert states("Codex") == ["warn", "warn"]
    assert "/hooks" in nmem("setup", "--yes")
    assert states("Codex") == ["ok", "warn"]

    def trusting(*events):
        keys = (f"{config.with_name('hooks.json')}:{each}:0:0" for each in events)
        return "".join(f"[hooks.state.'{key}']\ntrusted_hash = 'sha256:0'\n" for key in keys)

    earlier = "session_start subagent_start user_prompt_submit post_tool_use stop interrupt"
    config.write_text(config.read_text() + trusting(*earlier.split(), "session_end"))
    assert states("Codex") == ["ok", "warn"]
    text = config.read_text() + trusting("pre_tool_use")
    config.write_text(text)
    assert states("Codex") == ["ok", "ok"]
    config.write_text(
        "features.hooks = false\n" + text.replace("required = false", "required = true")
    )
    assert states("Codex") == ["warn", "warn"]


def test_doctor_warns_when_geminis_hooks_are_off(home, nmem):
    write(home.path / GEMINI, {"hooksConfig": {"enabled": False}})
    nmem("setup", "--yes")
    assert states("Gemini") == ["ok", "warn"]


@pytest.mark.parametrize(("name", "text"), [(CODEX, b"a = 1\nmodel = gpt"), (GEMINI, b"{\n,}")])
def test_a_broken_file_stops_setup_before_any_change(home, nmem, name, text):
    path = write(home.path / name, text)
    before = snapshot(home)
    printed = " ".join(nmem("setup", "--yes", exits=1).split())
    assert path.name in printed and "line 2" in printed
    assert snapshot(home) == before


def test_an_edit_that_would_move_another_setting_is_refused(home, nmem):
    write(home.path / CODEX, b'mcp_servers.docs.command = "docs"\nmodel = "gpt"')
    assert "[header]" in nmem("setup", "--yes", exits=1)


VALUES = st.recursive(
    st.sampled_from([None, 2, "//", '"/*,']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_any_edit_of_commented_json_gives_the_wanted_value(before, after):
    lines = json.dumps({"mine": [1], "ours": before}, indent=2).splitlines()
    wanted = {"mine": [1], "ours": after}
    text = files.edited(" // a, b\n".join(lines), wanted, "  ")
    assert json.loads(files.blanked(text)) == wanted
    assert " // a, b\n".join(lines[:3]) in text
