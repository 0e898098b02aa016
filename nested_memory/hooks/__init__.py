"""`nmem-hook`: every hook of Claude Code, Codex and Gemini CLI, with the payload on stdin.

It exits 0 whatever happens, since the host reads other codes as "block the user's prompt".
"""

import gc
import json
import os
import sys
from typing import NoReturn

from nested_memory import paths
from nested_memory.errors import guarded_hook

_USAGE = "nmem-hook answers an agent's hooks, which send it JSON. `nmem setup` registers it."


def main() -> NoReturn:
    gc.disable()  # The process is too short-lived for a collection to pay.
    try:
        paths.put_pythonpath_last()
        # A hook that runs with no shell gets its variables as NAME=VALUE arguments.
        assignments = (word.partition("=") for word in sys.argv[1:])
        os.environ.update({name: value for name, _, value in assignments if name and value})
        guarded_hook("nmem-hook", _answer_stdin)
    finally:
        os._exit(0)  # All is written and closed, and the user is waiting.


def _answer_stdin() -> None:
    from nested_memory import hosts
    from nested_memory.hosts import base

    if sys.stdin.isatty():
        print(_USAGE, file=sys.stderr, flush=True)
        return
    event = base.read_payload(sys.stdin.buffer)
    if hosts.is_uneventful(event):  # Many commands are, and need not wait for the rest to load.
        return
    from nested_memory.hooks import events

    if reply := events.answer(event):
        print(json.dumps(reply), flush=True)
