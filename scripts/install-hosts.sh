#!/bin/sh
# Install what the tests marked `hosts` drive, and link each program into .hosts/bin.
# Safe to repeat. NMEM_TEST_HOSTS names another folder; PYTHON, the Python that has Playwright.
set -eu

CLAUDE_CODE=2.1.358
OPENCLAW=2026.9.6
NODE=24.16.0

hosts=${NMEM_TEST_HOSTS:-$(dirname "$0")/../.hosts}
mkdir -p "$hosts/bin"
hosts=$(cd "$hosts" && pwd)

has() { command -v "$1" >/dev/null 2>&1; }
link() { ln -sf "$1" "$hosts/bin/$2"; }

npm_install() {
    folder=$1
    shift
    has npm || { echo "The host tests need npm. Install Node.js, then run this again." >&2; exit 1; }
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --save-exact "$@"
}

# OpenClaw runs on Node 24 from 24.16, and on 26.1 or later.
suits_openclaw() {
    "$1" -e 'const [major, minor] = process.versions.node.split(".").map(Number);
        process.exit(major === 24 ? +(minor < 16) : +(major * 100 + minor < 2601))' 2>/dev/null
}

install_node() {
    if has node && suits_openclaw node; then
        link "$(node -p process.execPath)" node
    elif has micromamba && micromamba create -qy -p "$hosts/node" --override-channels -c conda-forge "nodejs>=$NODE,<25"; then
        link "$hosts/node/bin/node" node
    else
        npm_install "$hosts/npm-node" "node@$NODE"
        link "$hosts/npm-node/node_modules/node/bin/node" node
    fi
}

has_version() { grep -qs "^  \"version\": \"$2\"" "$hosts/npm/node_modules/$1/package.json"; }

has_agents() {
    [ -x "$hosts/bin/claude" ] && has_version @anthropic-ai/claude-code "$CLAUDE_CODE" &&
        [ -x "$hosts/bin/openclaw" ] && has_version openclaw "$OPENCLAW"
}

install_agents() (
    PATH=$hosts/bin:$hosts/node/bin:$PATH
    npm_install "$hosts/npm" "@anthropic-ai/claude-code@$CLAUDE_CODE" "openclaw@$OPENCLAW"
    link "$hosts/npm/node_modules/.bin/claude" claude
    link "$hosts/npm/node_modules/.bin/openclaw" openclaw
)

system_chromium() {
    command -v chromium || command -v chromium-browser || command -v google-chrome
}

apt_chromium() {
    [ "$(id -u)" = 0 ] && has apt-get && apt-get -qq update &&
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium
}

install_chromium() (
    if system_chromium >/dev/null || apt_chromium; then
        link "$(system_chromium)" chromium
        return
    fi
    export PLAYWRIGHT_BROWSERS_PATH="$hosts/playwright"
    "${PYTHON:-python3}" -m playwright install --no-shell chromium
    link "$("${PYTHON:-python3}" -c 'from playwright.sync_api import sync_playwright
with sync_playwright() as playwright: print(playwright.chromium.executable_path)')" chromium
)

suits_openclaw "$hosts/bin/node" || install_node
has_agents || install_agents
[ -x "$hosts/bin/chromium" ] || install_chromium
echo "Claude Code $CLAUDE_CODE, OpenClaw $OPENCLAW, Node and Chromium are in $hosts/bin." >&2
