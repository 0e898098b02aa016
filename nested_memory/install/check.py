"""One line of `nmem doctor`."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    state: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str = ""
