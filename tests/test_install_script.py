"""install.sh beyond its first, plain run, which test_packaging.py has."""

import os
import shutil
import sys

import pytest

from tests.support import REPO
from tests.test_packaging import INDEX_SETTINGS, clone  # noqa: F401


@pytest.fixture(autouse=True)
def shell_tools(home):
    for tool in ("dirname", "ln", "mkdir", "rm"):
        (home.bin / tool).symlink_to(shutil.which(tool, path=os.defpath))


def test_help_installs_nothing(home):
    assert "--semantic" in home.run("--help", program=[REPO / "install.sh"]).stdout
    assert not (home.path / ".local/bin").exists()


@pytest.mark.hosts
def test_an_upgrade_gets_over_what_the_last_install_left(home, clone):  # noqa: F811
    environment = home.path / ".local/share/nested-memory/venv"
    (environment / "bin").mkdir(parents=True)
    (environment / "bin/python").symlink_to(home.path / "a python that is gone")
    (environment / "bin/pip").touch(mode=0o755)
    (clone / "build/lib/nested_memory").mkdir(parents=True)
    (clone / "build/lib/nested_memory/deleted_since.py").touch()

    env = INDEX_SETTINGS | {"PYTHON": sys.executable}
    options = ["--provider", "nobody", "--semantic"]
    done = home.run(*options, program=[clone / "install.sh"], env=env, check=False)

    assert done.returncode == 2
    assert "setup did not finish" in done.stderr.splitlines()[-1]
    [packages] = environment.glob("lib/*/site-packages")
    assert (packages / "onnxruntime").is_dir()
    assert not (packages / "nested_memory/deleted_since.py").exists()
