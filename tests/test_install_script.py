"""install.sh beyond its first, plain run, which test_packaging.py has."""

import os
import shutil
import sys

import pytest

from scripts.harness import REPO
from tests.install.support import script
from tests.test_packaging import INDEX_SETTINGS, clone  # noqa: F401


@pytest.fixture(autouse=True)
def shell_tools(home):
    for tool in ("dirname", "ln", "mkdir", "rm"):
        (home.bin / tool).symlink_to(shutil.which(tool, path=os.defpath))


def test_help_installs_nothing(home):
    assert "--semantic" in home.run("--help", program=[REPO / "install.sh"]).stdout
    assert not (home.path / ".local/bin").exists()


def test_a_python_without_fts5_is_refused_before_anything_is_installed(home):
    (home.work / "sqlite3.py").write_text("def connect(_): raise Exception('no such module: fts5')")
    env = {"PYTHON": sys.executable, "PYTHONPATH": str(home.work), "PATH": str(home.bin)}
    source = shutil.copytree(REPO / "scripts", home.work / "scripts").parent
    done = home.run(program=[shutil.copy(REPO / "install.sh", source)], env=env, check=False)
    assert done.returncode == 1 and "FTS5" in done.stderr
    assert not (home.path / ".local").exists()


@pytest.mark.parametrize("is_another", [True, False])
def test_naming_another_python_remakes_the_environment(home, is_another):
    python = home.path / ".local/share/nested-memory/venv/bin/python"
    script(python, "echo /another/python" if is_another else f'exec "{sys.executable}" "$@"')
    script(home.bin / "uv", 'echo "uv $1"')
    script(python.with_name("nested-memory"), "exit 0")
    source = shutil.copytree(REPO / "scripts", home.work / "scripts").parent
    program = [shutil.copy(REPO / "install.sh", source)]

    said = home.run("--no-setup", program=program, env={"PYTHON": sys.executable}).stdout

    assert ("uv venv" in said) == is_another


@pytest.mark.parametrize("folder", [".local/bin", "elsewhere"])
@pytest.mark.parametrize("body", ["echo another product", "exec python -m nested_memory"])
def test_only_an_nmem_of_ours_is_replaced(home, folder, body):
    environment = home.path / ".local/share/nested-memory/venv/bin"
    for name in ("nested-memory", "nmem", "nmem-hook"):
        script(environment / name, "exit 0 # nested_memory")
    (environment / "python").symlink_to(sys.executable)
    script(home.bin / "uv", "exit 0")
    earlier = script(home.path / folder / "nmem", body)
    env = {"PYTHON": sys.executable, "PATH": f"{home.bin}:{earlier.parent}"}
    source = shutil.copytree(REPO / "scripts", home.work / "scripts").parent

    said = home.run(program=[shutil.copy(REPO / "install.sh", source)], env=env).stdout

    links = home.path / ".local/bin"
    assert (links / "nested-memory").resolve() == environment / "nested-memory"
    if "another" in body:
        assert body in earlier.read_text() and not (links / "nmem").is_symlink()
        assert "Type nested-memory" in said
    else:
        assert (links / "nmem").resolve() == environment / "nmem"
        assert "another program" not in said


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
