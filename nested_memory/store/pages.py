"""Read rows straight from the pages of a database that SQLite cannot find its way through.

The layout is that of https://www.sqlite.org/fileformat2.html. Python's SQLite has no `.recover`.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nested_memory.store import files

PAGE_SIZE = 4096
"""SQLite's default, which we never change. The header that would say so may be damaged."""

_TABLE_LEAF = b"\x0d"
_MOST_ON_PAGE = PAGE_SIZE - 35
_LEAST_ON_PAGE = (PAGE_SIZE - 12) * 32 // 255 - 23
_WAL_HEADER, _FRAME_HEADER = 32, 24
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT = 7

Value = int | float | str | bytes | None


def mend_header(path: Path) -> None:
    """Write the fixed fields of a header over the file's, so that SQLite will try to read it."""
    with path.open("r+b") as file:
        file.write(files.MAGIC + struct.pack(">H6B", PAGE_SIZE, 2, 2, 0, 64, 32, 32))
        # No size and no free pages, schema format 4, UTF-8, and zero for the rest.
        file.write(bytes(20) + struct.pack(">I8xI", 4, 1) + bytes(40))


def rows(path: Path) -> Iterator[tuple[int, list[Value]]]:
    """Yield the rowid and values of each legible row, whichever table it belongs to."""
    pages = _pages(path)
    for page in pages.values():
        if page.startswith(_TABLE_LEAF):
            for cell in range(min(int.from_bytes(page[3:5]), PAGE_SIZE // 2)):
                start = int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell])
                with suppress(LookupError, ValueError, struct.error):
                    yield _row(pages, page, start)


def _pages(path: Path) -> dict[int, bytes]:
    """Return each page by its number, as the WAL's last commit left it."""
    with path.open("rb") as file:
        pages = dict(enumerate(iter(lambda: file.read(PAGE_SIZE), b""), 1))
    with suppress(FileNotFoundError), files.companion(path, "wal").open("rb") as wal:
        salt, uncommitted = wal.read(_WAL_HEADER)[16:24], {}
        while (frame := wal.read(_FRAME_HEADER + PAGE_SIZE)) and frame[8:16] == salt:
            uncommitted[int.from_bytes(frame[:4])] = frame[_FRAME_HEADER:]
            if any(frame[4:8]):
                pages |= uncommitted
                uncommitted = {}
    return pages


def _row(pages: dict[int, bytes], page: bytes, at: int) -> tuple[int, list[Value]]:
    size, at = _varint(page, at)
    rowid, at = _varint(page, at)
    if size > len(pages) * PAGE_SIZE:
        raise ValueError("larger than the file")
    here = size
    if size > _MOST_ON_PAGE:  # The rest is in a chain of overflow pages.
        here = _LEAST_ON_PAGE + (size - _LEAST_ON_PAGE) % (PAGE_SIZE - 4)
        here = here if here <= _MOST_ON_PAGE else _LEAST_ON_PAGE
    payload, link = page[at : at + here], page[at + here : at + here + 4]
    for _ in range(here, size, PAGE_SIZE - 4):
        overflow = pages[int.from_bytes(link)]
        payload, link = payload + overflow[4:], overflow[:4]
    return rowid, list(_values(payload[:size]))


def _values(record: bytes) -> Iterator[Value]:
    header_end, at = _varint(record, 0)
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES.get(kind, 8 * (kind == _FLOAT))
        raw, start = record[start : start + size], start + size
        if len(raw) < size:
            raise ValueError("cut short")
        if kind >= 12:
            yield raw.decode() if kind % 2 else raw
        elif kind == _FLOAT:
            yield struct.unpack(">d", raw)[0]
        else:
            yield int.from_bytes(raw, signed=True) if raw else _CONSTANTS[kind]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number at this offset, and the offset after it."""
    number = 0
    for end in range(at, at + 8):
        number = number << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    raise ValueError("larger than any size or rowid of ours")
