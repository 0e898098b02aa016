# Shared by install.sh and test.sh: make an environment with uv where it exists, else venv and pip.

usable_python='
import sqlite3, sys
assert sys.version_info >= (3, 11) and sqlite3.sqlite_version_info >= (3, 35)
sqlite3.connect(":memory:").execute("CREATE VIRTUAL TABLE words USING fts5(text)")
print(sys.executable)'

find_python() {
    for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c "$usable_python" 2>/dev/null; then
            return
        fi
    done
    if command -v uv >/dev/null 2>&1; then  # It finds or downloads one.
        uv run --quiet --no-project --python '>=3.11' python -c "$usable_python" && return
    fi
    echo "nested-memory needs Python 3.11 or newer, with SQLite 3.35 and FTS5. Install it, or name it: PYTHON=/path/to/python $0" >&2
    return 1
}

# The Python of an earlier install may be gone, lack FTS5, or not be the one that is now named.
is_usable() {
    "$1/bin/python" -c "$usable_python" >/dev/null 2>&1 || return
    which='import sys; print(sys.base_prefix, sys.version)'
    [ -z "${PYTHON:-}" ] || [ "$("$python" -c "$which")" = "$("$1/bin/python" -c "$which")" ]
}

# install_into FOLDER PIP-ARGUMENTS…
install_into() {
    folder=$1
    shift
    python=$(find_python)
    if command -v uv >/dev/null 2>&1; then
        is_usable "$folder" || uv venv --quiet --clear --python "$python" "$folder"
        uv pip install --quiet --compile-bytecode --python "$folder/bin/python" \
            --reinstall-package nested-memory "$@"
    else
        is_usable "$folder" || "$python" -m venv --clear "$folder"
        [ -x "$folder/bin/pip" ] || "$python" -m venv "$folder"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-input "$@"
    fi
}
