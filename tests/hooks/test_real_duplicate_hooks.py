"""The real Claude Code, with our hook both in the plugin and in a project's own settings."""

import json
import sys
from contextlib import closing

import pytest

from nested_memory import tasks
from nested_memory.store import memories as memory_store
from scripts.harness import REPO
from scripts.harness.model_server import Answer, ModelServer
from scripts.harness.worker import drain
from tests.support import hosts

pytestmark = pytest.mark.hosts

PROMPT = "From now on Stripe webhooks are verified in the gateway."


def test_each_start_and_each_prompt_is_answered_once(home, ctx, clock, remember):
    remember("Orders live in Postgres", layer=2)
    for number in range(6):
        remember(f"Stripe webhooks are verified for account {number}", digested_at=clock())
    hook = home.bin / "nmem-hook"
    hook.write_text(f"""#!/bin/sh
        echo "${{CLAUDE_PLUGIN_ROOT:-settings}}" >>~/origins
        PYTHONPATH="{REPO}" "{sys.executable}" -m nested_memory.hooks
    """)
    hook.chmod(0o755)
    (home.bin / "nmem").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{REPO}/cli.py" "$@"\n')
    (home.bin / "nmem").chmod(0o755)
    entry = [{"hooks": [{"type": "command", "command": str(hook)}]}]
    events = dict.fromkeys(("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"), entry)
    (home.work / ".claude").mkdir()
    (home.work / ".claude" / "settings.json").write_text(json.dumps({"hooks": events}))
    hosts.provide(home, "claude")

    with hosts.loopback_only(), closing(ModelServer(Answer("Noted."))) as model:
        env = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": model.url}
        plugin = REPO / "integrations" / "claude-code"
        home.run("-p", PROMPT, "--plugin-dir", plugin, program=[home.bin / "claude"], env=env)
    drain(tasks.Runner(ctx))

    sent = json.dumps(model.requests[0]["messages"])
    assert (sent.count("Orders live in Postgres"), sent.count("<nested-memory>")) == (1, 2)
    assert len(set((home.path / "origins").read_text().splitlines())) == 2
    [exchange] = memory_store.select(ctx.db, "WHERE source != ''")
    assert exchange.content.count(PROMPT) == 1
