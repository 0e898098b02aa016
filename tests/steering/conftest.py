from tests.inject.conftest import talk, tell
from tests.sharing.conftest import git_on_path, machine, nmem, remote, repository, shared

__all__ = ["git_on_path", "machine", "nmem", "remote", "repository", "shared", "talk", "tell"]
