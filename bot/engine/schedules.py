"""DBOS's cron schedules. At each tick, one of the workers calls `on_tick` with the schedule's name."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime

from dbos import DBOS

Cron = tuple[str, str]  # the line and its time zone


class Schedules:
    def __init__(self, on_tick: Callable[[str], Awaitable[None]]) -> None:
        self._applied: Mapping[str, Cron] | None = None
        step = DBOS.step(name="on_tick")(on_tick)

        @DBOS.workflow(name="tick")
        async def tick(_: datetime, name: str) -> None:
            await step(name)

        self._tick = tick

    async def apply(self, wanted: Mapping[str, Cron]) -> None:
        """Makes these the only schedules."""
        if wanted == self._applied:
            return
        await DBOS.apply_schedules_async(
            [
                {
                    "schedule_name": name,
                    "workflow_fn": self._tick,
                    "schedule": line,
                    "cron_timezone": zone,
                    "context": name,
                }
                for name, (line, zone) in wanted.items()
            ]
        )
        for schedule in await DBOS.list_schedules_async():
            if schedule["schedule_name"] not in wanted:
                await DBOS.delete_schedule_async(schedule["schedule_name"])
        self._applied = wanted
