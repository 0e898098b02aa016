"""Errors whose message is meant for the user: it says what happened and what to do."""


class NestedMemoryError(Exception):
    """Something failed for a reason that the message names."""


class InvalidInput(NestedMemoryError, ValueError):
    """An argument has a value that its field does not take."""


class NotFound(NestedMemoryError, LookupError):
    """No memory or job has the given id."""


class DatabaseUnusable(NestedMemoryError):
    """The file cannot be opened, read or written as our database."""
