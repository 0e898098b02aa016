"""Tell the user about memories that need a look: each gets a warning and a review item."""

from datetime import timedelta

from nested_memory.model import Memory, short_id, utc_now
from nested_memory.store import review, warnings
from nested_memory.store.connection import Database

_RETIREMENT_SHOWN_FOR = timedelta(days=3)


def pin_conflicts(db: Database, pinned: Memory, newer: Memory) -> None:
    """Report a pinned memory that a model would have replaced."""
    warnings.put_about(db, "conflict", pinned, newer, _conflict(pinned, newer))
    review.propose(db, "conflict", pinned.id, utc_now(), other_id=newer.id)


def pin_is_outdated(db: Database, pinned: Memory, correction: Memory | None) -> None:
    """Report a pinned memory that holds a value which was corrected or forgotten."""
    if correction:
        message = _conflict(pinned, correction)
        review.propose(db, "conflict", pinned.id, utc_now(), other_id=correction.id)
    else:
        message = (
            f"The pinned memory {short_id(pinned.id)} holds something that was withdrawn or "
            "forgotten. Read it with 'nmem show', then edit, unpin or forget it."
        )
    warnings.put_about(db, "outdated", pinned, correction, message)


def retired(db: Database, fact: Memory, successor: Memory) -> None:
    """Report an important fact that distillation has replaced."""
    message = (
        f"Distillation replaced the important fact {short_id(fact.id)} with "
        f"{short_id(successor.id)}. If that is wrong, run 'nmem review'."
    )
    now = utc_now()
    warnings.put_about(db, "retired", fact, successor, message, until=now + _RETIREMENT_SHOWN_FOR)
    review.propose(db, "retired", fact.id, now, other_id=successor.id)


def _conflict(pinned: Memory, newer: Memory) -> str:
    return (
        f"The pinned memory {short_id(pinned.id)} conflicts with the newer "
        f"{short_id(newer.id)}. Compare them with 'nmem show', then edit or forget one."
    )
