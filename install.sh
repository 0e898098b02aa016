#!/bin/sh
# Install nmem in an environment of its own, wire it into your hosts, and show a demo.
#   ./install.sh [--no-setup | options of `nmem setup`]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
. "$here/scripts/venv.sh"

environment=${XDG_DATA_HOME:-$HOME/.local/share}/nested-memory/venv
bin=${XDG_BIN_HOME:-$HOME/.local/bin}

echo "Installing nested-memory in $environment"
install_into "$environment" "$here"
mkdir -p "$bin"
ln -sf "$environment/bin/nmem" "$environment/bin/nmem-hook" "$bin"
case ":$PATH:" in
    *":$bin:"*) ;;
    *) echo "To run nmem by name, add $bin to your PATH." ;;
esac

if [ "${1:-}" != --no-setup ]; then
    [ -t 0 ] || set -- --yes "$@"
    "$environment/bin/nmem" setup "$@" || echo "Setup did not finish. Run 'nmem setup' to try again." >&2
fi
echo
"$environment/bin/nmem" demo
