"""Install the product as users do, and run it outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from scripts.harness import REPO

pytestmark = pytest.mark.hosts

GIT = shutil.which("git")
INDEX_SETTINGS = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("PIP_", "SSL_")) or name.lower().endswith("_proxy")
}


@pytest.fixture
def clone(home):
    """The tracked files as they stand now, in a repository of their own."""
    folder = home.path / "a clone"
    tracked = subprocess.check_output([GIT, "ls-files", "-z"], cwd=REPO, text=True)
    for name in filter(None, tracked.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "all"]):
        subprocess.run([GIT, *arguments], cwd=folder, check=True)
    return folder


def test_install_sh_needs_no_terminal_and_ends_with_the_demo(home, clone):
    for tool in ("dirname", "ln", "mkdir"):
        (home.bin / tool).symlink_to(shutil.which(tool, path=os.defpath))
    (home.path / ".claude").mkdir()
    env = INDEX_SETTINGS | {"PYTHON": sys.executable}
    assert "Never deploy on Friday" in home.run(program=[clone / "install.sh"], env=env).stdout
    assert "nmem-hook" in (home.path / ".claude/settings.json").read_text()
    shutil.rmtree(clone)

    # A user's project may have modules with the names of our folders.
    for name in ("tasks", "workers", "cli"):
        (home.work / f"{name}.py").write_text("raise SystemExit('the project was imported')")
    installed = {
        "program": [home.path / ".local/bin/nmem"],
        "env": {"PYTHONPATH": ".", "NESTED_MEMORY_AUTOSTART": "1"},
    }
    home.run("add", "We decided on tabs", **installed)
    assert home.json("compress", **installed)["compressed"] == 1
    assert "ExecStart" in home.run("service", "print", "--systemd", **installed).stdout
    payload = json.dumps({"hook_event_name": "SessionStart", "cwd": str(home.work)})
    hook = home.run(program=[home.path / ".local/bin/nmem-hook"], stdin=payload)
    assert "We decided on tabs" in hook.stdout


def test_a_wheel_built_from_the_sdist_has_one_top_level_name_and_every_file(home, clone):
    home.run("-m", "build", program=[sys.executable], cwd=clone, env=INDEX_SETTINGS)
    [wheel] = (clone / "dist").glob("*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    folders = ("nested_memory", "tasks", "workers", "deploy", "integrations/openclaw")
    wanted = {
        f"nested_memory/{path.relative_to(clone)}".replace("nested_memory/" * 2, "nested_memory/")
        for folder in folders
        for path in (clone / folder).rglob("*")
        if path.is_file() and path.suffix not in (".pyi", ".pyc")
    }
    assert shipped == wanted
