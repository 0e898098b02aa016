#!/bin/sh
# Install the lowest version of each dependency that we allow, and run the main job and the web UI.
set -eu
cd "$(dirname "$0")/.."
lowest=$(mktemp -d)
trap 'rm -rf "$lowest"' EXIT

.venv/bin/python - >"$lowest/constraints.txt" <<'PYTHON'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    for each in tomllib.load(file)["project"]["dependencies"]:
        print("==".join(re.match(r"([\w.-]+)(?:\[\w+\])?>=([\d.]+)", each).groups()))
PYTHON
.venv/bin/python -m venv "$lowest"
"$lowest/bin/pip" install --quiet --constraint "$lowest/constraints.txt" --editable . \
    pytest pytest-timeout pytest-xdist hypothesis
"$lowest/bin/python" -m pytest --quiet --numprocesses auto --maxprocesses 8 \
    tests/test_core.py tests/test_habits.py tests/mcp tests/web tests/workers/test_worker.py
