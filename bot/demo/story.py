"""A day's work, from an alert to a merge. Its controls play the monitor, GitHub and a colleague."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from bot.demo import scripted
from bot.demo.playground import Playground
from bot.demo.sample import ADA, BEN, CHANGELOG, CHANNEL, MONITOR, README
from bot.demo.standins.github import GitFailed, Pull
from bot.errors import SaysoError

ALERT = {
    "color": "danger",
    "title": "ZeroDivisionError in checkout",
    "text": "`average_price` in shop/cart.py: integer division or modulo by zero",
    "fields": [{"title": "Events", "value": "37 in the last hour"}, {"title": "Cart size", "value": "0"}],
}
FAILED_LOG = (
    "Run scripts/check-changelog\nshop/cart.py changed, but CHANGELOG.md did not.\nError: exit code 1\n"
)


@dataclass(frozen=True)
class Step:
    label: str
    play: Callable[[], Awaitable[None]]
    publishes: bool = False
    """Whether it is over only once the bot has changed the pull request."""


class Story:
    def __init__(self, playground: Playground) -> None:
        self.thread: str | None = None
        self.steps = (
            Step("An alert fires", self._alert),
            Step("Ask Sayso to fix it", partial(self._ask, scripted.ALERT), publishes=True),
            Step("A check fails", self._fail_check),
            Step("Ask Sayso about the check", partial(self._ask, scripted.CHECK), publishes=True),
            Step("Ben leaves a review", self._review),
            Step("Ask Sayso to address it", partial(self._ask, scripted.REVIEW), publishes=True),
            Step("Ben pushes to the branch", self._push),
            Step("main moves, and conflicts", self._move_base),
            Step("Ask Sayso to resolve it", partial(self._ask, scripted.CONFLICT), publishes=True),
            Step("Ben merges", self._merge),
        )
        self._playground = playground
        self._repo = playground.repo
        self._position = 0
        self._asked_at: str | None = None
        self._playing = False

    @property
    def position(self) -> int:
        """The step to play next. One that asks can be played again until the pull request moves."""
        if self._asked_at is not None and self._head() != self._asked_at:
            self._position, self._asked_at = self._position + 1, None
        return self._position

    @property
    def is_waiting(self) -> bool:
        return self._playing or (self.thread is not None and self._playground.is_busy(self.thread))

    async def play(self, position: int) -> None:
        if position != self.position or position >= len(self.steps) or self.is_waiting:
            raise SaysoError(
                "That step is not next. Let Sayso finish, and answer any card in the story's thread."
            )
        step, head = self.steps[position], self._head()
        self._playing = True
        try:
            await step.play()
        finally:
            self._playing = False
        if step.publishes:
            self._asked_at = head
        else:
            self._position += 1

    def _head(self) -> str:
        pulls = self._playground.pulls(self.thread) if self.thread else []
        return pulls[0].head_sha if pulls else ""

    @property
    def _pull(self) -> Pull:
        pull = self._playground.pulls(self.thread or "")[0]
        if pull.closed_at:
            raise SaysoError("The story's pull request is no longer open. Start the demo again to replay it.")
        return pull

    async def _alert(self) -> None:
        self.thread = (await self._playground.slack.say(CHANNEL, MONITOR, "", attachments=[ALERT])).ts

    async def _ask(self, text: str) -> None:
        await self._playground.post(ADA.id, text, self.thread, {})

    async def _tell(self, user: str, text: str) -> None:
        await self._playground.post(user, text, self.thread, {}, mention=False)

    async def _fail_check(self) -> None:
        await self._repo.add_check(self._pull.head, "changelog", "failure", log=FAILED_LOG)
        await self._tell(MONITOR, f"The check *changelog* failed on <{self._pull.url}|#{self._pull.number}>.")

    async def _review(self) -> None:
        await self._repo.add_check(self._pull.head, "changelog", "success")
        note = ("shop/cart.py", 11, "An average of 0 reads as free. Return None for an empty cart?")
        self._repo.review(self._pull.number, "One small thing.", author=BEN.login, comments=[note])
        await self._tell(BEN.id, "I left a comment on the pull request.")

    async def _push(self) -> None:
        readme = {"README.md": f"{README}\nAn empty cart has no average price.\n"}
        await self._repo.commit(
            readme, branch=self._pull.head, author=BEN.login, message="Mention empty carts"
        )
        await self._tell(BEN.id, "I pushed a line for the README to that branch.")

    async def _move_base(self) -> None:
        changelog = {"CHANGELOG.md": CHANGELOG.replace("- Carts", "- Prices are documented.\n- Carts")}
        await self._repo.commit(
            changelog, branch=self._pull.base, author=BEN.login, message="Update the changelog"
        )
        await self._tell(BEN.id, "I also changed the changelog on main, sorry.")

    async def _merge(self) -> None:
        pull = self._pull
        await self._repo.add_check(pull.head, "changelog", "success")
        try:
            await self._repo.merge(pull.number, by=BEN.login)
        except GitFailed:
            raise SaysoError("The pull request still conflicts. Ask Sayso to resolve that first.") from None
        await self._tell(BEN.id, "Merged. Thanks!")
