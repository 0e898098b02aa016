#!/bin/sh
# Install nmem in an environment of its own, wire it into your hosts, and show a demo.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
. "$here/scripts/venv.sh"

usage="Usage: $0 [--semantic] [--no-setup | options of 'nmem setup']
  --semantic   also install what search by meaning needs; see docs/search.md
  --no-setup   install nmem, and wire it into nothing"
package=$here
setup=yes
for option; do  # What is not ours stays in "$@", for setup.
    shift
    case $option in
        -h | --help) echo "$usage" && exit ;;
        --semantic) package="${here}[semantic]" ;;
        --no-setup) setup= ;;
        *) set -- "$@" "$option" ;;
    esac
done

environment=${XDG_DATA_HOME:-$HOME/.local/share}/nested-memory/venv
bin=${XDG_BIN_HOME:-$HOME/.local/bin}

echo "Installing nested-memory in $environment"
# setuptools would ship what an earlier build left here, even files that have since been deleted.
[ ! -d "$here/build/lib" ] || rm -r "$here/build/lib"
install_into "$environment" "$package"
mkdir -p "$bin"
ln -sf "$environment/bin/nmem" "$environment/bin/nmem-hook" "$bin"

status=0
if [ "$setup" ]; then
    [ -t 0 ] || set -- --yes "$@"
    "$environment/bin/nmem" setup "$@" || status=$?
fi
echo
"$environment/bin/nmem" demo

# These come last, or the demo would scroll them away.
case ":$PATH:" in
    *":$bin:"*) ;;
    *) echo "To run nmem by name, add $bin to your PATH." ;;
esac
[ $status = 0 ] || echo "nmem is installed, but setup did not finish. Run 'nmem setup' to try again." >&2
exit $status
