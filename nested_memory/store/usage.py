"""The `usage` table: model calls and tokens for each local day."""

from datetime import date
from typing import NamedTuple

from nested_memory.store.connection import Database


class Usage(NamedTuple):
    day: date
    calls: int
    input_tokens: int
    output_tokens: int


def add(db: Database, day: date, input_tokens: int, output_tokens: int) -> None:
    db.execute(
        """INSERT INTO usage VALUES (?, 1, ?, ?) ON CONFLICT (day) DO UPDATE SET
               calls = calls + 1,
               input_tokens = input_tokens + excluded.input_tokens,
               output_tokens = output_tokens + excluded.output_tokens""",
        (day.isoformat(), input_tokens, output_tokens),
    )


def spent(db: Database, day: date) -> int:
    sql = "SELECT input_tokens + output_tokens FROM usage WHERE day = ?"
    return db.value(sql, (day.isoformat(),)) or 0


def by_day(db: Database, days: int) -> list[Usage]:
    """The latest days on which a model was called, newest first."""
    found = db.execute("SELECT * FROM usage ORDER BY day DESC LIMIT ?", (days,))
    return [Usage(date.fromisoformat(day), *counts) for day, *counts in found]
