#!/bin/sh
# Install nmem in an environment of its own, wire it into your hosts, and show a demo.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
. "$here/scripts/venv.sh"

usage="Usage: $0 [--semantic] [--no-setup | options of 'nmem setup']
  --semantic   also install what search by meaning needs; see docs/settings.md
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

# Another product also has a command named nmem. Ours import nested_memory.
is_ours() {
    "$environment/bin/python" -I -c '
import pathlib, sys
path = pathlib.Path(sys.argv[1]).resolve()
lost = not path.exists() and "nested-memory" in path.parts
sys.exit(not (lost or path.is_file() and b"nested_memory" in path.read_bytes()))' "$1" 2>/dev/null
}

command=nmem
taken=
for name in nested-memory nmem nmem-hook; do
    # A link must neither replace another program nor hide one that is further along PATH.
    other=$bin/$name
    [ -e "$other" ] || [ -L "$other" ] || other=$(command -v "$name") || other=
    if [ -z "$other" ] || is_ours "$other"; then
        ln -sf "$environment/bin/$name" "$bin/$name"
    elif [ $name = nmem ]; then
        command=nested-memory
        taken="$taken$other is another program, and was left alone. Type nested-memory wherever our messages and docs say nmem.
"
    else
        taken="$taken$other is another program, and was left alone. Ours is $environment/bin/$name.
"
    fi
done

status=0
if [ "$setup" ]; then
    [ -t 0 ] || set -- --yes "$@"
    "$environment/bin/nested-memory" setup "$@" || status=$?
fi
echo
# What setup found in the user's own conversations says more than the demo does.
case ${setup:+$("$environment/bin/nested-memory" journal --project all --json 2>/dev/null || :)} in
    *'"goal"'*) ;;
    *) "$environment/bin/nested-memory" demo ;;
esac

# These come last, or the demo would scroll them away.
printf %s "$taken"
case ":$PATH:" in
    *":$bin:"*) ;;
    *) echo "To run $command by name, add $bin to your PATH." ;;
esac
[ $status = 0 ] || echo "nested-memory is installed, but setup did not finish. Run '$command setup' to try again." >&2
exit $status
