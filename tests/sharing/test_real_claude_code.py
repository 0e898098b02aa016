"""What is shared reaches the real Claude Code's model, in a clone that has no nested-memory."""

import json
from contextlib import closing

import pytest

from scripts.harness.home import Home
from scripts.harness.machines import git
from scripts.harness.model_server import Answer, ModelServer
from tests.install.support import calling
from tests.support import hosts

pytestmark = pytest.mark.hosts

ALWAYS = "Releases are cut on Tuesdays, never on Fridays."
ON_FILE = "Call `issue_refund` only with an idempotency key."
ON_ROUTE = "The order page must render without JavaScript."
PROCEDURE = "To rotate the signing key, run make rotate and then restart the gateway."


@pytest.mark.parametrize(
    ("path", "rule", "other"),
    [("billing/refunds.py", ON_FILE, ON_ROUTE), ("billing/[id].py", ON_ROUTE, ON_FILE)],
    ids=["plain", "brackets"],
)
def test_shared_rules_and_skills_reach_the_model(repository, memory, tmp_path, path, rule, other):
    (repository / "billing/[id].py").write_text("PAGE = 1\n")
    added = [
        memory.add(ALWAYS, layer=2),
        memory.add(ON_FILE, layer=2),
        memory.add(ON_ROUTE, layer=2, files=["billing/[id].py"]),
        memory.add(PROCEDURE, layer=3),
    ]
    memory.share([each["id"] for each in added])
    git(repository, "add", "--all")
    git(repository, "commit", "--message", "Share")

    with hosts.loopback_only(), closing(Home(tmp_path / "teammate")) as teammate:
        git(teammate.work, "clone", repository, ".")
        hosts.provide(teammate, "claude")
        replies = iter([calling("Read", file_path=str(teammate.work / path))])
        with closing(ModelServer(lambda _: next(replies, Answer("Noted.")))) as model:
            teammate.export_key(model)
            teammate.run("-p", "Good morning.", program=[teammate.bin / "claude"])
        first, last = (json.dumps(model.requests[at]) for at in (0, -1))
        assert not teammate.db.exists()

    assert ALWAYS in first
    assert PROCEDURE in first
    assert rule not in first
    assert rule in last
    assert other not in last
