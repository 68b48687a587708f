"""The first job that the faults are aimed at: a command, a pull request, a comment, a file and a final reply.

Each job has a person, a channel and a repository of its own, all named after it, so that every call to
a stand-in can be traced to its job.
"""

import asyncio
import re
from dataclasses import dataclass
from types import MappingProxyType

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

    config = MappingProxyType({})
    expected = MappingProxyType(
        dict.fromkeys(["push", "pull_request", "comment", "file", "command", "reply", "progress"], 1)
        | {"card": 2}
    )

    @staticmethod
    async def prepare(repo):
        """Puts on GitHub what the job starts from."""

    @staticmethod
    def play_the_model(name, request):
        return play_the_model(name, request)

    @property
    def finished(self):
        return f"Finished {self.name}." in self.thread.text

    @property
    def runs_a_command(self):
        """An approved one, whose outcome a kill would rightly leave unknown."""
        return False

    @property
    def clicks(self):
        """Each card and button that its person would press now."""
        return [(card, "approve") for card in self.thread.cards if "approve" in card.buttons]

    @property
    def over(self):
        """It has its final reply, and nothing in its thread still offers a decision or Stop."""
        waiting = (each for each in self.thread.messages if {"approve", "stop"} & set(each.buttons))
        replies = self.expected["reply"] if self.finished else 1
        return len(self.thread.replies) >= replies and not any(waiting)


class Jobs:
    """An async context manager that starts jobs and plays the people who approve their cards."""

    def __init__(self, world, sort=Job):
        self.world = world
        self.sort = sort
        self.all = []
        self._open = []
        self._named = 0
        world.model.script = lambda request: sort.play_the_model(_name_in(request), request)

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
        await self.sort.prepare(repo)
        thread = await self.world.mention(f"do the job in acme/{name}", user=user_of(name), channel=channel)
        self.all.append(job := self.sort(name, repo, thread, approving))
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
                    for click in set(job.clicks) - clicked if job.approving else ():
                        clicked.add(click)
                        people.create_task(self._click(job, *click))
                await asyncio.sleep(0.1)

    async def _click(self, job, card, button):
        """A click that Slack shows as failed is made again, ever less often. One that was taken never is."""
        wait = 1.0
        while button in card.buttons:
            click = await self.world.slack.click(card, button, user_of(job.name))
            if click.sent_at is None:  # no worker is connected
                await asyncio.sleep(0.1)
                continue
            await asyncio.sleep(wait)
            wait = min(wait * 6, 60)
            if click.acked:
                return


def _name_in(request):
    return NAME.search(" ".join(seen.text for seen in request.messages)).group()


def made_calls(request):
    """Each tool that was called, with its result."""
    made = {each.id: each.name for seen in request.messages for each in seen.calls}
    return [(made[seen.call_id], seen.text) for seen in request.messages if seen.role == "tool"]


def play_the_model(name, request):
    """Repeats nothing but work that it is told may be missing, and gives up at any other failure."""
    command, results = f"echo done >> {name}.txt", made_calls(request)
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
