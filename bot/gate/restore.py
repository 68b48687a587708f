"""The first start on a restored database. What it holds as allowed may have been withdrawn since."""

from dataclasses import dataclass, replace

import structlog

from bot.gate.approvals import Approvals
from bot.receipts import Draft, Ledger
from bot.store import Session, cards, restores, runs
from bot.store.restores import RestoreSigns
from bot.store.tables import Thread
from bot.store.threads import Job, Threads

log = structlog.get_logger()

CAUSE = (
    "My database was restored from a backup, so I have ended this run and forgotten what came after the "
    "backup. Look at GitHub for what was done, and mention me to carry on."
)


@dataclass(frozen=True)
class Restore:
    threads: Threads
    signs: RestoreSigns
    approvals: Approvals
    ledger: Ledger

    async def fail_safe(self) -> None:
        """Before any job runs. A crash repeats it, since the sign of the restore goes last."""
        if not (sign := await self.signs.find()):
            return
        threads, retired = replace(self.threads, queues=_NotLaunched()), 0
        async with threads.database.read() as session:
            open_threads = await restores.threads_with_open_runs(session)
        for id in open_threads:
            async with threads.change(id) as change:
                if card := await cards.pending(change.session, id):
                    await self.approvals.retire(change, card, "because the database was restored", CAUSE)
                    retired += 1
                for run in await runs.open_in(change.session, id):  # its grants and unused approvals end too
                    runs.tell_to_end(run, "failed", cause=CAUSE)
                change.schedule("advance")
        async with threads.database.transaction() as session:
            evidence = {
                "noticed_because": sign,
                "cards": retired,
                "threads_with_runs": len(open_threads),
                "shares": await restores.revoke_shares(session),
                "preferences": await restores.turn_off_preferences(session),
            }
            await self.ledger.append(session, Draft("restore", kind="restore", evidence=evidence))
        await self.signs.clear()
        log.warning(
            "the database was restored, so cards, runs, shares and preferences are retired", **evidence
        )


class _NotLaunched:
    """The start queues every job that the tables show as due."""

    async def enqueue(self, session: Session, job: Job, thread: Thread, at: float) -> None: ...

    def wake(self, job: Job) -> None: ...
