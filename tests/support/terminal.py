"""Type into a program's interactive UI through a pseudo-terminal."""

import fcntl
import os
import pty
import re
import struct
import termios
import threading
from contextlib import suppress

from scripts.harness import wait_for

_LAYOUT = re.compile(r"\x1b\[[\d;?<>=]*[ -/]*[@-~]|\x1b\][^\x07]*\x07|\s")


class Terminal:
    def __init__(self, home, program, env):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = home.start(program=program, env=env | {"TERM": "xterm"}, **streams)
        os.close(theirs)
        self._shown = bytearray()
        threading.Thread(target=self._read, daemon=True).start()

    def press(self, keys):
        self._shown.clear()
        os.write(self._ours, keys.encode())

    def submit(self, text):
        """Type a line. Enter waits for the echo, or it would count as part of a paste."""
        self.press(text)
        self.expect(text[-12:])
        self.press("\r")

    def leave(self):
        self.submit("/exit")
        self.process.wait(60)

    def expect(self, text):
        """Wait for text to be drawn after the last key. The UI draws spaces as cursor moves."""
        try:
            wait_for(lambda: _LAYOUT.sub("", text) in self._screen())
        except BaseException as error:
            error.add_note(f"Expected {text!r} in: {self._screen()[-2_000:]}")
            raise

    def _screen(self):
        return _LAYOUT.sub("", self._shown.decode(errors="replace"))

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._ours, 65_536):
                self._shown += chunk
        os.close(self._ours)
