"""Tell whether this process's environment is older than something that may have corrected it.

A server keeps the key that its shell had when it started, and so do the workers that it launches.
"""

import os
import time

_SINCE = "NMEM_SERVER_STARTED_AT"


def mark_long_lived() -> None:
    """Date the environment, for this process and for those that it launches."""
    os.environ[_SINCE] = str(time.time())


def predates(timestamp: float) -> bool:
    """Return whether the environment was dated before `timestamp`. A command's is never dated."""
    return _SINCE in os.environ and float(os.environ[_SINCE]) < timestamp
