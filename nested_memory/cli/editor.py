"""Let the user change a text in their editor."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from nested_memory import decoding
from nested_memory.errors import InvalidInput, NestedMemoryError


def edit_text(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor and not sys.stdin.isatty():
        raise InvalidInput("Give --content, --tags, --importance or --pin, or set EDITOR.")
    on_windows = sys.platform == "win32"
    command = shlex.split(editor or ("notepad" if on_windows else "vi"), posix=not on_windows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.txt")
        path.write_text(text + "\n", encoding="utf-8")
        if subprocess.run([*command, path]).returncode:
            raise NestedMemoryError(f"{command[0]} failed, so nothing was changed.")
        return (
            decoding.decode(path.read_bytes(), "replace").replace("\r\n", "\n").removesuffix("\n")
        )
