"""The `counts` table, which triggers keep."""

from typing import NamedTuple

from nested_memory.model import LAYER_NAMES, Scope
from nested_memory.store.connection import Database, in_scope


class Count(NamedTuple):
    project: str
    layer: int
    current: int
    pending: int


def by_project(db: Database, scope: Scope) -> list[Count]:
    condition, parameters = in_scope(scope)
    sql = f"SELECT project, layer, current, pending FROM counts WHERE {condition}"
    return [Count(*row) for row in db.execute(sql, parameters)]


def current(db: Database, scope: Scope) -> dict[int, int]:
    """Return how many current memories each layer holds."""
    return _by_layer(db, scope, "current")


def pending(db: Database, scope: Scope) -> dict[int, int]:
    """Return how many memories of each layer wait for the next."""
    return _by_layer(db, scope, "pending")


def _by_layer(db: Database, scope: Scope, column: str) -> dict[int, int]:
    condition, parameters = in_scope(scope)
    sql = f"SELECT layer, sum({column}) FROM counts WHERE {condition} GROUP BY layer"
    return dict.fromkeys(LAYER_NAMES, 0) | dict(db.execute(sql, parameters).fetchall())
