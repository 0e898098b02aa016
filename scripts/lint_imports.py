"""Check the import contracts of pyproject.toml: `python -m scripts.lint_imports`.

import-linter reads a package from one folder, and would miss tasks/ and workers/, which stand
beside it in a checkout. So it is run on a copy that is laid out as the wheel is.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPO = Path(__file__).parent.parent

_LINT = "from importlinter.cli import lint_imports_command as main; main()"


def lay_out(folder: Path) -> None:
    """Copy the source into `folder`, with tasks/ and workers/ inside the package."""
    caches = shutil.ignore_patterns("__pycache__")
    package = folder / "nested_memory"
    shutil.copytree(REPO / "nested_memory", package, ignore=caches)
    for name in ("tasks", "workers"):
        shutil.copytree(REPO / name, package / name, ignore=caches)


def lint(folder: Path) -> int:
    """Run import-linter on the package in `folder`, and return its exit status."""
    options = ["--no-cache", str(REPO / "pyproject.toml")]
    return subprocess.call([sys.executable, "-c", _LINT, *options], cwd=folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lay_out(Path(scratch))
        status = lint(Path(scratch))
    sys.exit(status)
