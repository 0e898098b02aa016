"""The plugin's JavaScript in Node alone, which is quick enough to try what can go wrong."""

import json
import shutil

import pytest

from scripts.harness import REPO
from tests.install.support import script
from tests.support import hosts

pytestmark = pytest.mark.hosts


@pytest.fixture
def turn(home):
    def play(prompt="Hello there.", ctx=None, **config):
        ctx = {"sessionId": "s1", "workspaceDir": str(home.work), **(ctx or {})}
        scene = json.dumps({"pluginConfig": config, "ctx": ctx, "prompt": prompt})
        entry = (REPO / "integrations/openclaw/index.js").as_uri()
        driver = [hosts.program("node"), REPO / "tests/install/drive_plugin.mjs"]
        return json.loads(home.run(entry, scene, program=driver).stdout)

    return play


def test_db_path_chooses_the_database_and_text_stays_text(home, turn, installed):
    home.env["PATH"] = str(installed)
    text = 'Never run `$(touch x)`; 订单 "quoted"'
    stored = turn(text, dbPath="~/other.db", autoCapture=False)["tool"]

    assert stored["project"] == str(home.work)
    assert home.json("show", stored["id"], "--db", "~/other.db")["content"] == text
    assert "订单" in turn(dbPath="~/other.db", autoCapture=False)["recalled"]["prependContext"]
    assert not home.db.exists()


def test_openclaws_own_workspace_is_a_project(home, turn, installed):
    home.env["PATH"] = str(installed)
    own = {"workspaceDir": str(home.path / ".openclaw/workspace")}
    assert turn(ctx=own, autoCapture=False)["tool"]["project"] == own["workspaceDir"]


def test_a_tools_refusal_reaches_the_model(home, turn, installed):
    home.env["PATH"] = str(installed)
    assert "content is blank" in turn(" ", autoRecall=False, autoCapture=False)["tool"]


def test_recall_can_be_switched_off(turn):
    assert "before_prompt_build" not in turn(autoRecall=False)["hooks"]


def test_a_turn_with_capture_off_is_not_stored(home, turn, installed):
    home.env["PATH"] = str(installed)
    turn("Fix the zanzibar logo", autoCapture=False)
    turn("Fix the invoices", ctx={"sessionId": "s2"})
    home.run("worker", "--once")
    exchanges = home.run("list", "--layer", "1").stdout
    assert "User: Fix the invoices" in exchanges and "User: Fix the zanzibar" not in exchanges


def test_a_heartbeat_is_not_captured(turn):
    assert turn(ctx={"trigger": "heartbeat"}, autoRecall=False)["warnings"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "not installed"),
        ("echo broken >&2; exit 1", "broken"),
        ('[ "$2" = context ] && echo Welcome || echo {}', "JSON"),
        (f'[ "$2" = context ] && {shutil.which("sleep")} 600; echo {{}}', "in time"),
    ],
    ids=["missing", "failing", "garbled", "hanging"],
)
def test_the_turn_goes_on_whatever_nmem_does(home, turn, body, cause):
    if body:
        script(home.bin / "nmem", body)
    result = turn()
    assert cause in result["recalled"]["prependContext"]
    assert cause in result["warnings"][0]
