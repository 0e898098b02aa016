"""A real git repository in a scratch folder."""

import os
import shutil
import subprocess
from pathlib import Path

GIT = shutil.which("git")
"""Found at import, before a test's scratch PATH hides it."""


class Repository:
    def __init__(self, path, *, clone=None):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        if clone:
            self.git("clone", *clone, ".")
        elif not (self.path / ".git").exists():
            self.git("init", "--initial-branch=main")

    def git(self, *arguments, at=None, errors="strict"):
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": ":"}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
            env |= {f"GIT_{role}_DATE": at.isoformat()} if at else {}
        command = [GIT, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.path, env=env, capture_output=True, errors=errors)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message, files=None, *, at=None):
        """Write the files, deleting those whose text is None, and return the new commit."""
        for name, text in (files or {}).items():
            path = self.path / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message, at=at)
        return self.git("rev-parse", "HEAD")
