"""Recognise a repository under another name, by what git's files say of its beginning."""

import os
import zlib
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nested_memory.store.places import Place

_CLONED = "clone: from "
_SECOND = 10**9
_INDEX_HEADER = 8 + 256 * 4  # A pack index has its sorted object names after this.


class Marks(NamedTuple):
    stamp: str = ""
    """When `git init` or `git clone` ran, in nanoseconds. A move keeps it; a copy may not."""
    birth: str = ""
    """A checksum of the reflog's first line. A copy keeps it, but git expires it in time."""
    first_commit: str = ""
    """The commit on that line, which other clones have too."""
    cloned_from: str = ""

    def match(self, place: Place) -> bool:
        """Tell whether the place was this very repository, or a copy of it."""
        pairs = ((self.stamp, place.stamp), (self.birth, place.birth))
        return any(ours and ours == theirs for ours, theirs in pairs)

    def made_after(self, timestamp: float) -> bool:
        return int(self.stamp or 0) / _SECOND > timestamp


def read(git_folder: Path) -> Marks:
    stamp, line = 0, b""
    with suppress(OSError):
        stamp = os.stat(git_folder / "description").st_mtime_ns  # Git never writes it again.
    with suppress(OSError), (git_folder / "logs/HEAD").open("rb") as reflog:
        line = reflog.readline(4096).strip()
    entry, _, message = line.decode(errors="replace").partition("\t")
    return Marks(
        # An archive or a coarse file system gives many repositories the same whole second.
        stamp=str(stamp) if stamp % _SECOND else "",
        birth=f"{zlib.crc32(line):08x}" if line else "",
        first_commit="".join(entry.split()[1:2]).strip("0") and entry.split()[1],
        cloned_from=message.removeprefix(_CLONED) if message.startswith(_CLONED) else "",
    )


def inode(folder: str) -> str:
    try:
        return str(os.stat(folder).st_ino)
    except (OSError, ValueError):
        return ""


def is_still_there(place: Place) -> bool:
    folder = Path(place.folder)
    return read(folder / ".git").match(place) or read(folder).match(place)


def has_whole_history(git_folder: Path) -> bool:
    partial = ("shallow", "objects/info/alternates")
    return not any((git_folder / name).exists() for name in partial)


def held(git_folder: Path, commits: Iterable[str]) -> set[str]:
    """Return those of the commits that are among the repository's objects."""
    objects, wanted = git_folder / "objects", set(filter(None, commits))
    found = {each for each in wanted if (objects / each[:2] / each[2:]).exists()}
    for index in objects.glob("pack/*.idx") if wanted - found else ():
        with suppress(OSError, ValueError):
            found |= _in_pack(index, wanted - found)
    return found


def _in_pack(index: Path, commits: set[str]) -> set[str]:
    import mmap

    with index.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        count = int.from_bytes(data[_INDEX_HEADER - 4 : _INDEX_HEADER])

        def has(name: bytes) -> bool:
            starts = range(_INDEX_HEADER, _INDEX_HEADER + count * len(name), len(name))
            at = bisect_left(starts, name, key=lambda start: data[start : start + len(name)])
            return at < count and data[starts[at] : starts[at] + len(name)] == name

        return {each for each in commits if has(bytes.fromhex(each))}
