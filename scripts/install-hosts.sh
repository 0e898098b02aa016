#!/bin/sh
# Install what the tests marked `hosts` drive, and link each program into .hosts/bin.
# Safe to repeat. NMEM_TEST_HOSTS names another folder; PYTHON, the Python that has Playwright.
set -eu

CLAUDE_CODE=2.1.358
CODEX=0.177.3
GEMINI_CLI=0.72.0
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

# install_agent PROGRAM PACKAGE VERSION
install_agent() (
    if [ -x "$hosts/bin/$1" ] && grep -qs "^  \"version\": \"$3\"" "$hosts/$1/node_modules/$2/package.json"; then
        return
    fi
    PATH=$hosts/bin:$hosts/node/bin:$PATH
    npm_install "$hosts/$1" "$2@$3"
    link "$hosts/$1/node_modules/.bin/$1" "$1"
)

# Reftables need git 2.45.
install_git() {
    if git init -h 2>&1 | grep -q ref-format; then
        link "$(command -v git)" git
    else
        micromamba create -qy -p "$hosts/git" --override-channels -c conda-forge "git>=2.45"
        link "$hosts/git/bin/git" git
    fi
}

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
install_agent claude @anthropic-ai/claude-code "$CLAUDE_CODE"
install_agent codex @openai/codex "$CODEX"
install_agent gemini @google/gemini-cli "$GEMINI_CLI"
install_agent openclaw openclaw "$OPENCLAW"
[ -x "$hosts/bin/git" ] || install_git
[ -x "$hosts/bin/chromium" ] || install_chromium
echo "Claude Code $CLAUDE_CODE, Codex $CODEX, Gemini CLI $GEMINI_CLI, OpenClaw $OPENCLAW, Node, git and Chromium are in $hosts/bin." >&2
