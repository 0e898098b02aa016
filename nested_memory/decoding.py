"""Turn bytes into text, in the same way for every file, pipe and payload."""

import io
from json import detect_encoding


def decode(raw: bytes, errors: str = "strict") -> str:
    """Return the text of UTF-8, UTF-16 or UTF-32 bytes, without a byte order mark."""
    return raw.decode(detect_encoding(raw), errors)


def open_text(file: io.BufferedReader, encoding: str | None = None) -> io.TextIOWrapper:
    """Decode a file while it is read. Invalid UTF-8 comes through as surrogate escapes."""
    return io.TextIOWrapper(file, encoding or detect_encoding(file.peek(4)), "surrogateescape")


def well_formed(text: str) -> str:
    """Return text that UTF-8 can hold: a lone surrogate becomes U+FFFD."""
    if text.isascii():
        return text
    try:  # Under LANG=C, Python hands us a command line's UTF-8 as escaped bytes.
        return text.encode(errors="surrogateescape").decode(errors="replace")
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
