"""Errors whose message is meant for the user: it says what happened and what to do."""


class NestedMemoryError(Exception):
    """Something failed for a reason that the message names."""


class InvalidInput(NestedMemoryError, ValueError):
    """An argument has a value that its field does not take."""


class NotFound(NestedMemoryError, LookupError):
    """No memory or job has the given id."""


class DatabaseUnusable(NestedMemoryError):
    """The file cannot be opened, read or written as our database."""


class DatabaseDamaged(DatabaseUnusable):
    """SQLite cannot make sense of some of the file's bytes."""


class DatabaseReplaced(DatabaseUnusable):
    """The file that a connection has open is no longer the one at its path."""
