import pytest

from tests.support.repository import GIT, Repository


@pytest.fixture
def repo(home):
    """Make the working folder a repository, and put git on the scratch PATH."""
    (home.bin / "git").symlink_to(GIT)
    return Repository(home.work)
