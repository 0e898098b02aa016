"""Run a program that cannot outlive the worker."""

import atexit
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


def run(command: list[str], stdin: str, env: dict[str, str], timeout: float) -> tuple[int, str]:
    """Run the command in an empty folder, and return its exit status and its output."""
    with (
        tempfile.TemporaryDirectory() as no_project,
        _process_group() as group,
        subprocess.Popen(
            command,
            cwd=no_project,
            env=env,
            process_group=group,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child,
    ):
        stop = atexit.register(child.kill)
        try:
            output, _ = child.communicate(stdin.encode(), timeout=timeout)
        finally:
            atexit.unregister(stop)
            child.kill()
    return child.returncode, output.decode(errors="replace")


@contextmanager
def _process_group() -> Iterator[int | None]:
    """Yield a process group that is killed when the block ends, or this process does.

    Its leader waits on a pipe from us, which the system closes even after SIGKILL.
    """
    if sys.platform == "win32":  # pragma: no cover
        yield None
        return
    watchdog = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]
    with subprocess.Popen(watchdog, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
