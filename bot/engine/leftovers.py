"""What failures leave in DBOS's tables. Removing it is always safe: what is due is in our own."""

from collections.abc import Collection

from dbos import DBOS

UNFINISHED = ["PENDING", "ENQUEUED", "DELAYED"]


async def cancel_dead_workflows(worker: str, jobs: Collection[tuple[str, str]]) -> None:
    """A workflow whose end could not be recorded, as on a full disk, blocks all that are queued behind it."""
    pending = await DBOS.list_workflows_async(
        status="PENDING", executor_id=worker, load_input=False, load_output=False
    )
    for workflow in pending:
        job, _, _ = (workflow.queue_name or "").partition("-")
        if (job, workflow.queue_partition_key) in jobs:
            await DBOS.cancel_workflow_async(workflow.workflow_id)


async def prune_queues(workers: Collection[str], before: str) -> None:
    """For all but `workers`: deletes what was queued before an RFC 3339 time, then each empty queue."""
    for queue in await DBOS.list_queues_async():
        if queue.name.partition("-")[2] in workers:
            continue
        while old := await _workflows(queue.name, UNFINISHED, before):
            await DBOS.delete_workflows_async(old)
        if not await _workflows(queue.name):
            await DBOS.delete_queue_async(queue.name)


async def _workflows(queue: str, status: list[str] | None = None, before: str | None = None) -> list[str]:
    found = await DBOS.list_workflows_async(
        queue_name=queue, status=status, end_time=before, limit=500, load_input=False, load_output=False
    )
    return [workflow.workflow_id for workflow in found]
