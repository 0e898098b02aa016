#!/bin/sh
# Check the GitHub workflows. If actionlint is not on the PATH, it is installed from conda-forge.
set -eu
cd "$(dirname "$0")/.."

folder=${NMEM_TEST_HOSTS:-$PWD/.hosts}/actionlint
PATH=$PATH:$folder/bin
if ! command -v actionlint >/dev/null; then
    command -v micromamba >/dev/null || { echo "Install actionlint or micromamba first." >&2; exit 1; }
    micromamba create -qy -p "$folder" --override-channels -c conda-forge "actionlint>=1.7,<2"
fi
actionlint .github/workflows/*.yml
