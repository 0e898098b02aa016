# Shared by install.sh and test.sh: make an environment with uv where it exists, else venv and pip.

find_python() {
    for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' 2>/dev/null; then
            return
        fi
    done
    echo "nested-memory needs Python 3.11 or newer. Install it, or name it: PYTHON=/path/to/python $0" >&2
    return 1
}

# install_into FOLDER PIP-ARGUMENTS…
install_into() {
    folder=$1
    shift
    python=$(find_python)
    if command -v uv >/dev/null 2>&1; then
        [ -x "$folder/bin/python" ] || uv venv --quiet --clear --python "$python" "$folder"
        uv pip install --quiet --compile-bytecode --python "$folder/bin/python" \
            --reinstall-package nested-memory "$@"
    else
        [ -x "$folder/bin/python" ] || "$python" -m venv --clear "$folder"  # Its Python may be gone.
        [ -x "$folder/bin/pip" ] || "$python" -m venv "$folder"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-input "$@"
    fi
}
