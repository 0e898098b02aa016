"""A scratch home with a clean environment, in which the product runs as real processes."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest import mock

from scripts.harness import REPO

NMEM = [sys.executable, str(REPO / "cli.py")]

_FOR_DOWNLOADS = re.compile(r"HF_(HUB_.*|HOME|ENDPOINT)|SSL_CERT_.*|.*_(CA_BUNDLE|PROXY)", re.I)


class Home:
    def __init__(self, root):
        self.path = Path(root) / "home"
        self.work = self.path / "work"
        self.bin = self.path / "bin"
        self.work.mkdir(parents=True)
        self.bin.mkdir()
        self.db = self.path / ".nested-memory.db"
        self.log = self.path / "logs" / "worker.log"
        self.config = self.path / "config.toml"
        self.env = {
            "HOME": str(self.path),
            "PATH": str(self.bin),  # Empty, so that no real `claude` or `systemctl` is found.
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "NESTED_MEMORY_LOG": str(self.log),
            "NESTED_MEMORY_CONFIG": str(self.config),
            "NESTED_MEMORY_AUTOSTART": "0",
            **{name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")},
        }
        if sys.platform == "win32":
            self.env |= dict.fromkeys(("USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(self.path))
            self.env["SYSTEMROOT"] = os.environ["SYSTEMROOT"]
        self._children = []

    def use_model(self, model):
        """Save a key for a scripted model, as `nmem setup` would."""
        saved = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": model.url}
        self.config.with_name("credentials.json").write_text(json.dumps(saved))

    def export_key(self, model):
        """Put a scripted model's key in the shell, and save nothing."""
        variables = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": model.url}
        self.env |= variables
        os.environ.update(variables)

    def run(self, *arguments, stdin="", check=True, env=None, cwd=None, program=NMEM):
        """Run `nmem` to its end. It must show no traceback, and with `check` it must succeed."""
        done = subprocess.run(
            [*program, *map(str, arguments)],
            input=stdin,
            env=self.env | (env or {}),
            cwd=cwd or self.work,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def start(self, *arguments, env=None, program=NMEM, **options):
        """Start `nmem` in the background. It is killed when the home closes."""
        options = {"cwd": self.work, "stdin": subprocess.DEVNULL, **options}
        child = subprocess.Popen(
            [*program, *map(str, arguments)], env=self.env | (env or {}), **options
        )
        self._children.append(child)
        return child

    def start_ui(self, *arguments, **options):
        """Start `nmem ui`, and return the process and the link that it printed."""
        process = self.start("ui", *arguments, stdout=subprocess.PIPE, text=True, **options)
        with process.stdout:
            return process, process.stdout.readline().strip()

    def processes(self):
        """The ids of the other processes that live in this home, such as an on-demand worker."""
        mark = f"HOME={self.path}".encode()
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in environ.read_bytes().split(b"\0"):
                    found.append(int(environ.parent.name))
        return [pid for pid in found if pid != os.getpid()]

    def close(self):
        for child in self._children:
            child.terminate()
        for child in self._children:
            try:
                child.wait(10)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@contextmanager
def scratch_home() -> Iterator[Home]:
    """A home with a clean environment, which this process lives in too."""
    with tempfile.TemporaryDirectory() as root, closing(Home(root)) as home:
        home.env |= {k: v for k, v in os.environ.items() if _FOR_DOWNLOADS.fullmatch(k)}
        home.env["NESTED_MEMORY_PROJECT"] = "benchmark"
        with mock.patch.dict(os.environ, home.env, clear=True):
            yield home
