import pytest

from tests.sharing.machines import GIT, Machine, bare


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
