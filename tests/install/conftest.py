import os
import shutil
import sys
import venv
from contextlib import closing

import pytest

from scripts.harness import REPO
from scripts.harness.model_server import Answer, ModelServer
from tests.install.support import read, write
from tests.support.hosts import loopback_only, provide

_BASH = shutil.which("bash")  # Found before the `home` fixture empties PATH.


@pytest.fixture
def nmem(capsys):
    """Run a command in this process, and give what it printed."""
    from nested_memory.cli import main

    def run(*arguments, exits=0):
        before = dict(os.environ)
        with pytest.raises(SystemExit) as ending:
            main([str(each) for each in arguments])
        os.environ.clear()  # --db sets a variable.
        os.environ.update(before)
        printed = "".join(capsys.readouterr())
        assert ending.value.code == exits, printed
        return printed

    return run


@pytest.fixture
def desktop(home):
    """Claude Desktop's config file, in a folder that the app has made."""
    folder = home.path / "Library/Application Support/Claude"
    folder.mkdir(parents=True)
    return folder / "claude_desktop_config.json"


@pytest.fixture
def installed(home):
    """The bin folder of an environment that has nested-memory, at a path that needs quoting."""
    root = home.path / "Ann's env"
    venv.create(root, symlinks=True)
    packages = next(root.glob("lib/*/site-packages"))
    known = [REPO, *(path for path in sys.path if path.endswith("site-packages"))]
    (packages / "found.pth").write_text("".join(f"{path}\n" for path in known))
    for name, module in {"nmem": "nested_memory", "nmem-hook": "nested_memory.hooks"}.items():
        script = root / "bin" / name
        script.write_text(f'#!/bin/sh\nexec "{root}/bin/python" -P -m {module} "$@"\n')
        script.chmod(0o755)
    return root / "bin"


@pytest.fixture
def host_model(home):
    """The model that a real host talks to, on a network that holds nothing else."""
    with loopback_only(), closing(ModelServer(lambda _: Answer("Noted."))) as server:
        yield server


@pytest.fixture
def claude(home, host_model):
    """Run the real Claude Code against the scripted model."""
    provide(home, "claude")
    home.env["SHELL"] = _BASH
    env = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": host_model.url}

    def run(*arguments):
        host_model.requests.clear()
        return home.run(*arguments, program=[home.bin / "claude"], env=env).stdout

    return run


@pytest.fixture
def interactive(home, claude, host_model):
    """Open Claude Code's UI. What is typed there is the user's, and what `-p` is given is not."""
    from tests.support.terminal import Terminal  # Windows has no pseudo-terminals.

    def start(*also_trusted):
        accepted = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy-key"]},
            "projects": {
                str(each): {"hasTrustDialogAccepted": True} for each in (home.work, *also_trusted)
            },
        }
        write(home.path / ".claude.json", read(home.path / ".claude.json") | accepted)
        env = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": host_model.url}
        terminal = Terminal(home, [home.bin / "claude", "--permission-mode", "default"], env)
        terminal.expect("for shortcuts")
        return terminal

    return start
