import json

import pytest

from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.transfer import importing


@pytest.fixture
def bring(ctx, home):
    """Import rows, text or bytes from a file, and give the report."""

    def run(data, name="memories.jsonl", into=ctx, **options):
        if isinstance(data, list):
            data = "".join(json.dumps(row) + "\n" for row in data)
        path = home.work / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return importing.import_file(into, path, **options)

    return run


@pytest.fixture
def elsewhere(home, clock):
    """The database of another machine."""
    with opened(load_settings(db=home.path / "other.db"), now=clock) as context:
        yield context
