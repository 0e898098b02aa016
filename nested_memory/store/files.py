"""The database as files on disk: notice that they were replaced, and replace them safely.

SQLite finds a database's WAL by name. So it applies the WAL of a replaced file to the new one,
and a process that has the old file open goes on writing where nobody will read.
"""

import os
import sys
import time
from _thread import RLock
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nested_memory.errors import DatabaseUnusable

APPLICATION_ID = b"nmem"
ORPHANED_WAL = "orphaned-wal"
MAGIC = b"SQLite format 3\0"

_HEADER_BYTES = 100
_JOURNAL_MODE, _OWNER = slice(18, 19), slice(68, 72)
_WAL = b"\2"
_COPY_PAUSE = 0.2
_SYNCED_FOLDERS = (
    "Dropbox",
    "Mobile Documents",
    "iCloud",
    "CloudStorage",
    "OneDrive",
    "Google Drive",
)
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afs", "fuse.sshfs", "fuse.rclone")

Inode = tuple[int, int]

_registry = RLock()
_descriptors: dict[Inode, int] = {}
_users: Counter[Inode] = Counter()


class OpenFile:
    """The file that a connection has open.

    Closing any descriptor of a file drops all of this process's POSIX locks on it, SQLite's too.
    So the connections to one file share a descriptor, which is closed after the last of them.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._real = Path(os.path.realpath(path))
        self._marker, self._wal_path = companion(path, "replacing"), companion(path, "wal")
        self._wal: Inode | None = None
        with _registry:
            self._inode = _inode(path) or (0, 0)
            if self._inode not in _descriptors:
                descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
                found = os.fstat(descriptor)
                self._inode = found.st_dev, found.st_ino
                _descriptors.setdefault(self._inode, descriptor)
            _users[self._inode] += 1

    def close(self) -> None:
        with _registry:
            _users[self._inode] -= 1
            if not _users[self._inode]:
                del _users[self._inode]
                os.close(_descriptors.pop(self._inode))

    def watch_wal(self) -> None:
        """Note which WAL the connection has opened."""
        self._wal = self._wal or _inode(self._wal_path)

    def is_replaced(self) -> bool:
        """Tell whether the path no longer leads to this file and its WAL, or soon will not."""
        # The marker comes first: once it is gone again, the inode has changed.
        if self._marker.exists() or _inode(self._path) != self._inode:
            return True
        return bool(self._wal) and (_inode(self._wal_path) != self._wal or self.has_no_wal())

    def has_no_wal(self) -> bool:
        """Tell whether the file is empty or one of our backups, neither of which has a WAL."""
        with _registry:
            os.lseek(_descriptors[self._inode], 0, os.SEEK_SET)
            header = os.read(_descriptors[self._inode], _HEADER_BYTES)
        ours = header.startswith(MAGIC) and header[_OWNER] == APPLICATION_ID
        return not header or (ours and header[_JOURNAL_MODE] != _WAL)

    def copy_to(self, target: Path) -> None:
        with _registry, open(_descriptors[self._inode], "rb", 0, closefd=False) as file:
            file.seek(0)
            _write(file, target)

    def guard_against_checkpoint(self, timeout: float) -> None:
        """Keep SQLite from writing the old WAL into a file that was overwritten in place."""
        if self._wal and self.has_no_wal() and _inode(self._real) == self._inode:
            with suppress(OSError, DatabaseUnusable), exclusive(self._real, timeout):
                if _inode(self._real) == self._inode:
                    _start_afresh(self._real)


def companion(path: Path, suffix: str) -> Path:
    """Return the path of a file that goes with the database, such as its `wal`."""
    return Path(f"{os.path.realpath(path)}-{suffix}")


def backup_path(path: Path, label: str) -> Path:
    """Return the path of an automatic backup, which lies beside the real file."""
    return Path(f"{os.path.realpath(path)}.{label}.bak")


def unused_backup_path(path: Path, label: str) -> Path:
    """Return the path of an automatic backup, numbered if that label is taken."""
    target, number = backup_path(path, label), 1
    while os.path.lexists(target):
        number += 1
        target = backup_path(path, f"{label}-{number}")
    return target


def unsafe_place(path: Path) -> str:
    """Return a warning if the file lies where SQLite's locks or its WAL do not work."""
    real, mounts = path.resolve(), Path("/proc/self/mounts")
    lines = mounts.read_text(errors="replace").splitlines() if mounts.exists() else []
    kinds = {
        Path(place.replace("\\040", " ")): kind for _, place, kind, *_ in map(str.split, lines)
    }
    kind = next((kinds[each] for each in real.parents if each in kinds), "")
    places = [each for each in real.parent.parts if each.startswith(_SYNCED_FOLDERS)]
    places += [f"a network file system ({kind})"] * kind.startswith(_NETWORK_FILE_SYSTEMS)
    if not places:
        return ""
    return (
        f"{path} is in {places[0]}, where a database is unsafe and gets damaged. "
        "Keep it on a local disk, and share it with `nmem sync`."
    )


def has_backups(path: Path) -> bool:
    real = path.resolve()
    return any(each.name.startswith(f"{real.name}.") for each in real.parent.glob("*.bak"))


def settle(path: Path, timeout: float) -> None:
    """Wait for a restore that is under way, and set aside a WAL that is not this file's."""
    if companion(path, "replacing").exists() or _has_orphaned_wal(path):
        # Those who only wait set no marker, or each would turn the others away in its turn.
        with _locked(path, timeout) as marker:
            if _has_orphaned_wal(path):
                marker.touch(0o600)
                _start_afresh(Path(os.path.realpath(path)))


@contextmanager
def exclusive(path: Path, timeout: float) -> Iterator[None]:
    """Keep every process from opening the database and from acknowledging a write to it."""
    with _locked(path, timeout) as marker:
        marker.touch(0o600)
        yield


@contextmanager
def _locked(path: Path, timeout: float) -> Iterator[Path]:
    """Hold the lock on replacing the file. Yield the marker's path, and clear the marker after."""
    from filelock import FileLock, Timeout

    marker = companion(path, "replacing")
    try:
        held = FileLock(companion(path, "lock"), mode=0o600).acquire(timeout)
    except Timeout:
        raise DatabaseUnusable(f"{path} is being restored or repaired. Try again.") from None
    with held:
        try:
            yield marker
        finally:
            marker.unlink(missing_ok=True)


@contextmanager
def draft_for(target: Path) -> Iterator[Path]:
    """Yield an empty private file beside `target`, and delete what is left of it afterwards."""
    import tempfile

    target.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)
    os.close(handle)
    try:
        yield Path(name)
    finally:
        for suffix in ("", "-wal", "-shm"):
            Path(name + suffix).unlink(missing_ok=True)


def copy_bytes(path: Path, target: Path) -> None:
    """Copy the file and its WAL as they are, damaged or not. The caller holds `exclusive`."""
    try:
        # Opened first, since the last connection to close moves it into the file and deletes it.
        wal = companion(path, "wal").open("rb")
    except FileNotFoundError:
        wal = None
    with closing(OpenFile(path)) as file:
        file.copy_to(target)
    if wal:
        with wal:
            _write(wal, companion(target, "wal"))


def swap_in(draft: Path, path: Path) -> None:
    """Make `draft`, which has no WAL, the database. The caller holds `exclusive`."""
    try:
        os.replace(draft, os.path.realpath(path))
    except PermissionError as error:  # Windows replaces no file that is open.
        raise DatabaseUnusable(
            f"Cannot replace {path}: {error.strerror}. Close the programs that use it."
        ) from error
    for suffix in ("shm", "wal"):
        companion(path, suffix).unlink(missing_ok=True)


def _has_orphaned_wal(path: Path) -> bool:
    # A file's header says WAL before its WAL is made, so the order of these tests matters.
    if not (companion(path, "wal").exists() or companion(path, "shm").exists()):
        return False
    try:
        with closing(OpenFile(path)) as file:
            return file.has_no_wal()
    except FileNotFoundError:
        return True


def _start_afresh(path: Path) -> None:
    """Give the file a new inode and no WAL, which cuts off those who have the old ones open."""
    wal = companion(path, "wal")
    with draft_for(backup_path(path, "copy")) as draft:
        before = None
        while path.exists() and before != (before := path.stat().st_size):
            time.sleep(_COPY_PAUSE)  # Whoever is copying a backup here may not have finished.
        with suppress(FileNotFoundError), path.open("rb") as file:
            _write(file, draft)
        with suppress(FileNotFoundError), wal.open("rb") as file:
            if file.peek(1):  # It has the last writes to a file that may only have been moved.
                _write(file, unused_backup_path(path, ORPHANED_WAL))
        swap_in(draft, path)


def _write(source: BinaryIO, target: Path) -> None:
    import shutil

    with open(target, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        _flush_to_disk(copy.fileno())


def _inode(path: Path) -> Inode | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # pragma: no cover
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.
