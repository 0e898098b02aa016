#!/bin/sh
# Install the test tools in .venv and run the tests.
#   ./test.sh [pytest arguments]
#   ./test.sh -m hosts      the tests that drive Claude Code, OpenClaw and Chromium
set -eu
cd "$(dirname "$0")"
. scripts/venv.sh

if ! cmp -s pyproject.toml .venv/installed-from.toml; then
    install_into "$PWD/.venv" --editable '.[dev]'
    cp pyproject.toml .venv/installed-from.toml
fi
case " $* " in
    *"not hosts"*) ;;
    *"-m "*hosts* | *-mhosts*) PYTHON="$PWD/.venv/bin/python" scripts/install-hosts.sh ;;
esac
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 8 "$@"
