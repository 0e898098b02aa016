"""The outside programs that tests marked `hosts` drive. scripts/install-hosts.sh installs them."""

import ctypes
import os
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from scripts.harness import REPO

# These two are read on import, before the `home` fixture clears the environment.
FOLDER = Path(os.environ.get("NMEM_TEST_HOSTS") or REPO / ".hosts").absolute()
DOWNLOAD_ENV = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("HF_HUB_", "HF_ENDPOINT", "SSL_CERT_"))
    or name.upper().endswith(("_CA_BUNDLE", "_PROXY"))
}
"""What a download needs on this machine: the hub's settings, certificates and proxies."""

CLAUDE_OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
}

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def program(name):
    """Return the scratch copy of an agent, `node` or `chromium`. PATH is never searched."""
    path = FOLDER / "bin" / name
    if not path.exists():
        pytest.fail(f"{path} is missing. `./test.sh -m hosts` installs it.", pytrace=False)
    return path


def provide(home, *names):
    """Put programs on a scratch home's PATH, and tell Claude Code not to call its makers."""
    for name in names:
        (home.bin / name).symlink_to(program(name))
    home.env |= CLAUDE_OFFLINE


@contextmanager
def loopback_only():
    """Give this thread, and all that it starts, a network that holds nothing but loopback.

    Start servers inside the block. It takes root on Linux; elsewhere the hosts' own switches serve.
    """
    if sys.platform != "linux":
        yield
        return
    import fcntl

    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as usual:
        if libc.unshare(_CLONE_NEWNET):
            yield
            return
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            libc.setns(usual.fileno(), _CLONE_NEWNET)
