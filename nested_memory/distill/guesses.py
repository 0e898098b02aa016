"""Judge again the facts that release 1.0 made from captured prompts by keyword."""

from nested_memory.distill import statements
from nested_memory.distill.rules import IMPORTANCE
from nested_memory.distill.statements import Evidence
from nested_memory.model import Json, Memory
from nested_memory.store import lineage, meta, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.comparing import wording

_UNCHECKED = "unchecked_guesses"


def reconsider(db: Database) -> None:
    """Keep the guesses that the rules accept, and queue likely ones for review. It runs once."""
    if meta.get(db, _UNCHECKED) is None:
        return
    with db.transaction():
        for guess in memory_store.guesses(db):
            typed = (each for each in lineage.sources(db, guess.id) if each.prompt == guess.content)
            if note := next(typed, None):
                _judge(db, guess, note)
        meta.drop(db, _UNCHECKED)


def _judge(db: Database, guess: Memory, note: Memory) -> None:
    for said, evidence in statements.find(note.prompt):
        if evidence >= Evidence.DETAIL and wording(said) == wording(guess.content):
            changes: Json = {"guess": False, "digested_at": None, "digested_by": None}
            if evidence == Evidence.EXPLICIT:
                changes |= {"quote": said, "quote_found": True}
            memory_store.update(db, [guess.id], importance=IMPORTANCE[evidence], **changes)
        elif evidence:
            review.propose(db, "rule", note.id, note.created_at, text=said)
