import io

import pytest

from nested_memory.cli import main
from scripts.harness.machines import Machine, bare, git
from scripts.harness.repository import GIT
from tests.sharing.support import REFUNDS


@pytest.fixture(autouse=True)
def git_on_path(home):
    if not (home.bin / "git").exists():
        (home.bin / "git").symlink_to(GIT)


@pytest.fixture
def remote(home):
    return bare(home.path / "remote.git")


@pytest.fixture
def machine(home, remote, clock):
    """Make another machine that syncs with `remote`."""
    made = []

    def make(name):
        made.append(Machine(home.path / f"{name}.db", remote, clock))
        return made[-1]

    yield make
    for each in made:
        each.db.close()


@pytest.fixture
def laptop(machine):
    return machine("laptop")


@pytest.fixture
def desktop(machine):
    return machine("desktop")


@pytest.fixture
def nmem(capsys, monkeypatch):
    """Run a command in this process, and return what it printed."""

    def run(*arguments, exits=0, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as ending:
            main([str(each) for each in arguments])
        printed = "".join(capsys.readouterr())
        assert ending.value.code == exits, printed
        return printed

    return run


@pytest.fixture
def repository(home):
    """The working folder, as a repository with one commit."""
    (home.work / "billing").mkdir()
    (home.work / "billing/refunds.py").write_text("def issue_refund(key):\n    return key\n")
    git(home.work, "init")
    git(home.work, "add", "--all")
    git(home.work, "commit", "--message", "Start")
    return home.work


@pytest.fixture
def shared(repository, memory):
    """The id of a fact that is shared as RULE."""
    fact = memory.add(REFUNDS, layer=2)["id"]
    memory.share(fact)
    return fact
