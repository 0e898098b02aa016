"""Find and remove the secrets that were stored before redaction knew their form."""

from dataclasses import replace

from nested_memory import tasks, workers
from nested_memory.context import Context
from nested_memory.install.check import Check
from nested_memory.memories import forgetting, writing
from nested_memory.model import Memory, short_id
from nested_memory.search import indexing
from nested_memory.store import copies, index, scrubbing
from nested_memory.store import memories as memory_store
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database
from nested_memory.text.display import counted
from nested_memory.text.redaction import redact

_LISTED = 10


def examine(ctx: Context) -> Check:
    """Report the memories that hold a secret, by id and never by text."""
    ids = [short_id(stored.id) for stored in _redactable(ctx.db)]
    if not ids:
        return Check("secrets", "ok", "None found in the memories.")
    listed = ", ".join(ids[:_LISTED]) + (", …" if len(ids) > _LISTED else "")
    return Check(
        "secrets",
        "warn",
        f"Likely secrets are stored in {counted(len(ids), 'memory', 'memories')}: {listed}.",
        "Run `nmem doctor --remove-secrets` to cut them out and keep the rest of the text.",
    )


def remove(ctx: Context) -> str:
    """Redact the memories in place, rewrite the file, and return what to tell the user."""
    db = ctx.db
    ids = [stored.id for stored in _redactable(db)]  # The scan is too slow for the write lock.
    if not ids:
        return "No secrets were found."
    scrubbing.overwrite_deletions(db)
    with db.transaction():
        for stored in filter(None, (memory_store.get(db, each) for each in ids)):
            _rewrite(db, stored, _cleaned(stored))
        forgetting.schedule_scrub(db)
    for backup in filter(copies.is_sound_backup, copies.editable(db.path)):
        copies.rewrite_texts(backup, lambda text: redact(text).text)
    if sync_store.remote(db):
        tasks.enqueue(ctx, "sync", project=None, args={"purge": True})
        workers.wake(ctx)
    pending = "" if forgetting.finish(db) else " The file itself will be rewritten once it is free."
    return (
        f"Removed secrets from {counted(len(ids), 'memory', 'memories')}.{pending} "
        "Your own exports and backups and your other machines may still hold them, and a model may "
        "have been shown them, so change them too."
    )


def _redactable(db: Database) -> list[Memory]:
    return [each for each in index.every_memory(db) if _cleaned(each) != each]


def _cleaned(memory: Memory) -> Memory:
    cleaned = writing.clean(memory).memory
    if memory.reply_start and cleaned.content != memory.content:
        return replace(cleaned, reply_start=len(redact(memory.content[: memory.reply_start]).text))
    return cleaned


def _rewrite(db: Database, stored: Memory, cleaned: Memory) -> None:
    """Change the text under the same id. A new version would keep the secret as its history."""
    names = ("content", "quote", "reply_start", "source", "project", "tags", "cues", "files")
    indexing.remove(db, [stored])
    memory_store.update(db, [stored.id], **{name: getattr(cleaned, name) for name in names})
    indexing.add(db, [cleaned])
