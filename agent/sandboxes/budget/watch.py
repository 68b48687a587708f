"""Measures a sandbox while anything runs in it, and ends what takes it past a limit."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from agent.errors import SandboxLost
from agent.sandboxes.budget.cgroups import Cgroup
from agent.sandboxes.budget.disk_meter import DiskMeter
from agent.sandboxes.limits import MIB, Overrun, ResourceLimits, in_units
from agent.sandboxes.server.client import CommandClient
from agent.sandboxes.server.usage import ProcessTree, Usage

INTERVAL = 0.25
FASTEST_WRITE = 2000 * MIB  # bytes a second. Near the end of the volume, it sets how often to look
SLACK = 4 * MIB  # what a sandbox that is out of disk may still write, so that it can be tidied and saved
OWN_THREADS = 4  # the command server's and bubblewrap's, and the one whose start failed
TICKS_AT_PROCESS_LIMIT = 4  # a build that backs off when a fork fails is left alone


class Watch:
    def __init__(
        self,
        client: CommandClient,
        limits: ResourceLimits,
        folders: dict[Path, str],
        cgroup: Cgroup | None = None,
    ) -> None:
        self._client, self._limits, self._cgroup = client, limits, cgroup
        self._disk = DiskMeter(folders) if limits.disk or limits.keep_free else None
        self._tolerated = 0  # a size over the limit that has been dealt with
        self._size_when_short: int | None = None  # its size when the volume fell under `keep_free`
        self._memory_kills = self._ticks_at_process_limit = 0
        self._previous = Usage((), 0, 0)
        self._notices: deque[str] = deque(maxlen=5)
        self._checking = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._on_overrun: Callable[[Overrun], None] = lambda overrun: None

    async def start(self, on_overrun: Callable[[Overrun], None]) -> None:
        self._on_overrun = on_overrun
        self._client.post("low_priority", 0)
        if disk := self._disk:
            await disk.measure()
            self._tolerated = disk.size + SLACK if disk.size > (self._limits.disk or math.inf) else 0
            self._size_when_short = disk.size if disk.free < (self._limits.keep_free or 0) else None
            self._client.before_run = lambda: self._cap_file_size(disk)
        self._task = asyncio.create_task(self._watch())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def notices(self) -> list[str]:
        """Checks now, since a quick command can pass a limit between two looks."""
        with contextlib.suppress(SandboxLost, OSError):
            await self._check(urgent=True)
        notices = list(self._notices)
        self._notices.clear()
        return notices

    async def _watch(self) -> None:
        with contextlib.suppress(SandboxLost):
            while True:
                await self._client.active.wait()
                await asyncio.sleep(self._interval())
                self._client.active.clear()
                with contextlib.suppress(OSError):  # out of descriptors or processes for now
                    await self._check(urgent=False)
                if self._previous.trees:
                    self._client.active.set()

    def _interval(self) -> float:
        room = self._disk.free if self._disk else math.inf
        return min(INTERVAL, max(INTERVAL / 5, room / FASTEST_WRITE / 2))

    def _cap_file_size(self, disk: DiskMeter) -> None:
        """One file can fill a small volume between two looks, so the kernel stops that case itself."""
        with contextlib.suppress(OSError):
            disk.sample()
        room = max(0, disk.free - (self._limits.keep_free or 0)) + 2 * SLACK
        cap = min(room, (self._limits.disk or room) + 2 * SLACK, self._limits.file_size or room)
        self._client.post("limit", 0, b"RLIMIT_FSIZE", b"%d" % cap)

    async def _check(self, *, urgent: bool) -> None:
        async with self._checking:
            usage = await self._client.usage()
            await self._check_memory(usage)
            self._check_processes(usage)
            if self._disk:
                await self._check_disk(self._disk, urgent)
            self._previous = usage

    async def _check_memory(self, usage: Usage) -> None:
        if not (limit := self._limits.total_memory):
            return
        killed = self._cgroup.memory_kills() - self._memory_kills if self._cgroup else 0
        self._memory_kills += killed
        if usage.memory > limit:
            usage = await self._client.usage(exact=True)
        if usage.memory <= limit and not killed:
            return
        # What the kernel killed is gone from the latest count, and a survivor is not to blame for it.
        counted = usage if usage.memory > limit else self._previous
        largest_first = sorted(counted.trees, key=lambda tree: -tree.memory)
        ended: list[ProcessTree] = []
        left = usage.memory
        while usage.memory > limit and left > limit and largest_first[len(ended) :]:
            ended.append(largest_first[len(ended)])
            left -= ended[-1].memory
        if killed and not ended:
            ended = [tree for tree in largest_first[:1] if tree.memory > limit / 2]
        large = [_describe(tree) for tree in largest_first[:3] if tree.memory > limit / 50]
        if usage.shared_memory > limit / 20:
            large.append(f"files in /dev/shm ({in_units(usage.shared_memory)})")
        cause = f"The sandbox went over its limit of {in_units(limit)} of memory for all processes together"
        advice = f"Largest: {'; '.join(large)}. " * bool(large) + "Run fewer jobs at once, or use less data."
        self._end(ended, usage, Overrun("memory", f"{cause}. {advice}"))

    def _check_processes(self, usage: Usage) -> None:
        limit = self._limits.processes
        if not limit or usage.threads < max(limit - OWN_THREADS, limit * 0.75):
            self._ticks_at_process_limit = 0
            return
        self._ticks_at_process_limit += 1
        if self._ticks_at_process_limit >= TICKS_AT_PROCESS_LIMIT:
            most = max(usage.trees, key=lambda tree: tree.threads)
            ended = [most] if most.job and most.threads > limit / 2 else [t for t in usage.trees if not t.job]
            cause = f"The sandbox reached its limit of {limit:,} processes and threads"
            text = f"{cause}. Most: {_describe(most)}. Run fewer jobs at once."
            self._end(ended or [most], usage, Overrun("processes", text))

    async def _check_disk(self, disk: DiskMeter, urgent: bool) -> None:
        disk.sample()
        limit, reserve = self._limits.disk or math.inf, self._limits.keep_free or 0
        if not (short := disk.free < reserve):
            self._size_when_short = None
        due = disk.might_exceed(max(limit, self._tolerated)) or (short and disk.growth > SLACK / 2)
        if not due or not (urgent or disk.rested):
            return
        before, usage = disk.size, await self._client.usage(exact=True)
        await disk.measure(hidden=usage.deleted_files)
        self._tolerated = min(self._tolerated, disk.size + SLACK) if disk.size > limit else 0
        ended = usage.trees
        if disk.size > max(limit, self._tolerated):
            cause = (
                f"The sandbox has {in_units(disk.size)} of files, over its disk limit of {in_units(limit)}"
            )
        elif short:
            if self._size_when_short is None:  # it may have grown long ago, so this time it is only told
                self._size_when_short, ended = disk.size, ()
            else:
                before = self._size_when_short = min(self._size_when_short, disk.size)
            if disk.size <= before + SLACK:
                return
            cause = (
                f"The sandbox has reached its disk limit: its files take {in_units(disk.size)}, and the "
                f"machine keeps its last {in_units(reserve)} free"
            )
        else:
            return
        # The writers are stopped first, since finding what is large takes a while.
        self._client.pause(ended)
        large = await disk.largest()
        advice = f"Largest: {large}. " * bool(large) + "Delete what is not needed before you write more."
        self._end(ended, usage, Overrun("disk", f"{cause}. {advice}"))
        await disk.measure()
        self._tolerated = disk.size + SLACK if disk.size > limit else 0
        self._size_when_short = disk.size if short else None

    def _end(self, ended: Sequence[ProcessTree], usage: Usage, overrun: Overrun) -> None:
        """A command is told in its standard error. All else waits for `notices`."""
        self._on_overrun(overrun)
        ended = [tree for tree in ended if any(tree.pid == live.pid for live in usage.trees)]
        told = self._client.end(ended, f"[Ended. {overrun.text}]")
        if background := [f"`{tree.command}`" for tree in ended if not tree.job]:
            more = f" and {len(background) - 3} more" if len(background) > 3 else ""
            self._notices.append(
                f"{overrun.text} Ended in the background: {', '.join(background[:3])}{more}."
            )
        elif not told:
            self._notices.append(overrun.text)


def _describe(tree: ProcessTree) -> str:
    others = f" and {tree.processes - 1} more processes" if tree.processes > 1 else ""
    return f"`{tree.largest}`{others} ({in_units(tree.memory)})"
