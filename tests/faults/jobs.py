"""The job that the faults are aimed at: a command, a pull request, a comment, a file and a final reply.

Each job has a person, a channel and a repository of its own, all named after it, so that every call to
a stand-in can be traced to its job.
"""

import asyncio
import re
from dataclasses import dataclass

from bot.demo.standins.github.repository import Repository
from tests.world import Thread, call

NAME = re.compile(r"job\d+", re.IGNORECASE)
MOST_JOBS = 400
LINE = b"done\n"


def user_of(name):
    return f"U0{name.upper()}"


CONFIG = {
    "users": {user_of(f"job{number}"): "requester" for number in range(MOST_JOBS)},
    "limits": {"idle_sleep": "24h"},
}


@dataclass(eq=False)
class Job:
    name: str
    repo: Repository
    thread: Thread
    approving: bool = True

    @property
    def over(self):
        """It has its final reply, and nothing in its thread still offers a decision or Stop."""
        waiting = (each for each in self.thread.messages if {"approve", "stop"} & set(each.buttons))
        return bool(self.thread.replies) and not any(waiting)


class Jobs:
    """An async context manager that starts jobs and plays the people who approve their cards."""

    def __init__(self, world):
        self.world = world
        self.all = []
        self._open = []
        self._named = 0
        world.model.script = play_the_model

    async def __aenter__(self):
        self._people = asyncio.create_task(self._approve_cards())
        return self

    async def __aexit__(self, *_):
        if self._people.done():
            self._people.result()
        self._people.cancel()

    def next_name(self):
        self._named += 1
        return f"job{self._named}"

    async def start(self, name=None, *, approving=True):
        name, slack = name or self.next_name(), self.world.slack
        channel = f"C0{name.upper()}"
        slack.add_user(user_of(name), name)
        slack.add_channel(channel, name)
        repo = await self.world.add_repository(f"acme/{name}", {"README.md": "A sample\n"})
        thread = await self.world.mention(f"do the job in acme/{name}", user=user_of(name), channel=channel)
        self.all.append(job := Job(name, repo, thread, approving))
        self._open.append(job)
        return job

    @property
    def open(self):
        self._open = [job for job in self._open if not job.over]
        return self._open

    def give_up(self):
        """What is still open is left for the judge."""
        self._open = []

    async def _approve_cards(self):
        clicked = set()
        async with asyncio.TaskGroup() as people:
            while True:
                for job in self.open:
                    for card in job.thread.cards:
                        if job.approving and "approve" in card.buttons and card not in clicked:
                            clicked.add(card)
                            people.create_task(self._approve(job, card))
                await asyncio.sleep(0.1)

    async def _approve(self, job, card):
        """A click that Slack shows as failed is made again, ever less often. One that was taken never is."""
        wait = 1.0
        while "approve" in card.buttons:
            click = await self.world.slack.click(card, "approve", user_of(job.name))
            if click.sent_at is None:  # no worker is connected
                await asyncio.sleep(0.1)
                continue
            await asyncio.sleep(wait)
            wait = min(wait * 6, 60)
            if click.acked:
                return


def play_the_model(request):
    """Repeats nothing but work that it is told may be missing, and gives up at any other failure."""
    name = NAME.search(" ".join(seen.text for seen in request.messages)).group()
    command = f"echo done >> {name}.txt"
    made = {each.id: each.name for seen in request.messages for each in seen.calls}
    results = [(made[seen.call_id], seen.text) for seen in request.messages if seen.role == "tool"]
    if not results:
        return call("bash", command=command)
    tool, result = results[-1]
    is_lost = request.last.role == "user" and "sandbox was lost" in request.last.text
    is_unsure = tool == "bash" and (is_lost or "outcome is unknown" in result)
    if is_unsure or (tool == "publish" and "nothing to publish" in result):
        return call("bash", command=f"test -s {name}.txt || {command}")
    if tool == "bash":
        return call("publish", title=f"Do {name}")
    if tool == "publish" and "Opened pull request" in result:
        return call("comment", body=f"A note on {name}.")
    if tool == "comment" and "#issuecomment" in result:
        return call("attach", path=f"{name}.txt")
    if tool == "attach" and result.startswith("Sent"):
        return f"Finished {name}."
    return f"Gave up after {tool}: {result}"
