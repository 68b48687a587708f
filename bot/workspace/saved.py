"""A thread's checkpoint in the database: its lineage on the thread's row, its bundle in a blob."""

from bot.store import Session, blobs
from bot.store.tables import Thread
from bot.store.threads import Change
from bot.workspace.checkout import Checkpoint, Lineage

_BLOB = "checkpoint"


async def load_checkpoint(session: Session, thread: Thread) -> Checkpoint:
    assert thread.lineage is not None, "only a thread with a repository has a checkpoint"
    return Checkpoint(Lineage.from_json(thread.lineage), await blobs.get(session, thread.id, _BLOB) or b"")


async def store_checkpoint(change: Change, checkpoint: Checkpoint) -> None:
    change.thread.lineage = checkpoint.lineage.to_json()
    await blobs.put(change.session, change.thread.id, _BLOB, checkpoint.bundle)
