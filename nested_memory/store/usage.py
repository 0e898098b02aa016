"""The `usage` table: model calls and tokens for each local day."""

from datetime import date

from nested_memory.store.connection import Database


def add(db: Database, day: date, calls: int, input_tokens: int, output_tokens: int) -> None:
    db.execute(
        """INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT (day) DO UPDATE SET
               calls = calls + excluded.calls,
               input_tokens = input_tokens + excluded.input_tokens,
               output_tokens = output_tokens + excluded.output_tokens""",
        (day.isoformat(), calls, input_tokens, output_tokens),
    )


def spent(db: Database, day: date) -> int:
    """Return the tokens spent on a local day."""
    sql = "SELECT input_tokens + output_tokens FROM usage WHERE day = ?"
    return db.value(sql, (day.isoformat(),)) or 0
