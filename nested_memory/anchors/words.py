"""The words in files of code. Each version of a file is read from git once, and then cached."""

import zlib
from array import array
from collections.abc import Collection, Iterable, Iterator

from nested_memory.anchors import reading, source
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.store import blobs
from nested_memory.store.blobs import Words

MAX_FILE_BYTES = 1_000_000
"""A larger file is generated, or is data."""

_BATCH = 500
_SPARE_VERSIONS = 2_000
"""How many more versions than a tree has files are cached, for other branches and worktrees."""


def checksum(name: str) -> int:
    return zlib.crc32(name.encode())


def of(ctx: Context | None, checkout: Checkout, hashes: list[str]) -> Iterator[Words]:
    """Yield the words of each blob, in order. Without a context, nothing is cached."""
    for start in range(0, len(hashes), _BATCH):
        batch = hashes[start : start + _BATCH]
        found = blobs.get(ctx.db, ctx.project, batch) if ctx else {}
        if missing := [each for each in batch if each not in found]:
            read = {blob: _words(code) for blob, code in _contents(checkout, missing)}
            if ctx:
                with ctx.db.transaction():
                    blobs.put(ctx.db, ctx.project, read)
            found |= read
        yield from (found.get(each, Words()) for each in batch)  # A partial clone lacks some.


def prune(ctx: Context, hashes: Collection[str]) -> None:
    """Drop all but these blobs from the cache, once the others have piled up."""
    if blobs.count(ctx.db, ctx.project) > len(hashes) + _SPARE_VERSIONS:
        with ctx.db.transaction():
            blobs.keep_only(ctx.db, ctx.project, hashes)


def _words(code: bytes) -> Words:
    used = source.used(code)
    return Words(_checksums(used), _checksums(source.defined(code) & used))


def _checksums(words: Iterable[bytes]) -> "array[int]":
    return array("I", map(zlib.crc32, words))


def _contents(checkout: Checkout, hashes: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield each blob that the clone has. One that is too large or is not text is empty."""
    with reading.stream(checkout, "cat-file", "--batch", given=hashes) as output:
        for blob in hashes:
            size = output.readline().rpartition(b" ")[2].strip()
            if not size.isdigit():
                continue
            left, chunk = int(size) + 1, b""
            while left > 0 and (chunk := output.read(min(left, MAX_FILE_BYTES))):
                left -= len(chunk)
            yield blob, chunk if int(size) < MAX_FILE_BYTES and b"\0" not in chunk else b""
