import sys
from dataclasses import replace

from nested_memory import providers
from nested_memory.config import load_settings
from nested_memory.providers.base import Request

REQUEST = Request("Summarise.", {"inputs": [{"text": "zebra"}]}, {"type": "object"})


def complete(request=REQUEST, **settings):
    return providers.choose(replace(load_settings(**settings), typed=True)).complete(request)


def install_claude(home, body):
    """A script in Claude Code's place. The tests marked `hosts` run the real one."""
    script = home.bin / "claude"
    script.write_text(f"#!{sys.executable}\nimport os, signal, sys\nsys.stdin.read()\n{body}\n")
    script.chmod(0o755)
