"""A day's work, from an alert to a merge. Its controls play the monitor, GitHub and a colleague."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.demo import story_tasks
from bot.demo.playground import Playground
from bot.demo.sample import ADA, BEN, CHANGELOG, CHANNEL, MONITOR, PROJECT, README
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
STORY_FILES = ("CHANGELOG.md", "README.md", story_tasks.CART, story_tasks.CART_TEST)


@dataclass(frozen=True)
class Step:
    """`play` only makes something happen: Sayso notices by itself. `again` asks it, after a denial."""

    label: str
    play: Callable[[], Awaitable[None]]
    again: str | None = None


class Story:
    def __init__(self, playground: Playground) -> None:
        self.thread: str | None = None
        self.steps = (
            Step("An alert fires", self._alert, story_tasks.ALERT),
            Step("A check fails", self._fail_check, story_tasks.CHECK),
            Step("Ben leaves a review", self._review, story_tasks.REVIEW),
            Step("main moves, and conflicts", self._move_base, story_tasks.CONFLICT),
            Step("Ben pushes to the branch", self._push),
            Step("Ben merges", self._merge),
        )
        self.was_played = False
        """Whether the present step has happened, and now waits for the pull request to move."""
        self._answers_before: int | None = None
        self._days = 0
        self._playground = playground
        self._repo = playground.repo
        self._position = 0
        self._head_before = ""
        self._playing = False

    @property
    def position(self) -> int:
        """The step to play next. One that asks can be played again until the pull request moves."""
        step = self.steps[self._position] if self._position < len(self.steps) else None
        if step and self.was_played and self._head() != self._head_before:
            self._position, self.was_played = self._position + 1, False
        return self._position

    @property
    def is_waiting(self) -> bool:
        is_unanswered = self._answers() == self._answers_before
        return self._playing or (
            self.thread is not None and (is_unanswered or self._playground.is_busy(self.thread))
        )

    @property
    def ending(self) -> str | None:
        """Why no step is left to play."""
        if not (pulls := self._pulls()) or not pulls[0].closed_at:
            return None
        if self.position == len(self.steps):
            return "That was the whole day."
        return f"The pull request was {'merged' if pulls[0].merged else 'closed'}, which ends the story."

    async def play(self, position: int) -> None:
        if self.ending:
            raise SaysoError(f"{self.ending} Press Start the story again.")
        if position != self.position or position >= len(self.steps) or self.is_waiting:
            raise SaysoError(
                "That step is not next. Let Sayso finish, and answer any card in the story's thread."
            )
        step, self._playing = self.steps[position], True
        self._head_before, self._answers_before = self._head(), self._answers() if step.again else None
        try:
            await (self._ask(step.again) if step.again and self.was_played else step.play())
        finally:
            self._playing = False
        self._position, self.was_played = position + (not step.again), bool(step.again)

    async def restart(self) -> None:
        """Closes the story's pull request, and puts the bug back on main."""
        if self._playing:
            raise SaysoError("A step is being played. Try again in a moment.")
        for pull in self._pulls():
            if not pull.closed_at:
                self._repo.close(pull.number)
        self.thread, self._position, self.was_played = None, 0, False
        original = {path: PROJECT[path] for path in STORY_FILES}
        if changed := {path: text for path, text in original.items() if await self._on_main(path) != text}:
            await self._repo.commit(changed, author=BEN.login, message="Restore the sample project")

    async def _on_main(self, path: str) -> str | None:
        try:
            return (await self._repo.read(path)).decode(errors="replace")
        except GitFailed:
            return None

    def _pulls(self) -> list[Pull]:
        return self._playground.pulls(self.thread) if self.thread else []

    def _head(self) -> str:
        return next((pull.head_sha for pull in self._pulls()), "")

    @property
    def _pull(self) -> Pull:
        return self._pulls()[0]

    def _answers(self) -> int:
        """How often the bot has begun a run in the thread, or said that it stands back."""
        messages = self._playground.messages(self.thread) if self.thread else []
        return sum(each.kind == "sayso_progress" or "I am leaving" in each.content for each in messages)

    async def _alert(self) -> None:
        self._days += 1  # the same alert would be folded into the last one's thread
        alert = ALERT | {"footer": f"Release shop-{self._days}"}
        self.thread = (await self._playground.slack.say(CHANNEL, MONITOR, "", attachments=[alert])).ts

    async def _ask(self, text: str) -> None:
        await self._playground.post(ADA.id, text, self.thread, {})

    async def _tell(self, user: str, text: str) -> None:
        await self._playground.post(user, text, self.thread, {}, mention=False)

    async def _fail_check(self) -> None:
        await self._repo.add_check(self._pull.head, "changelog", "failure", log=FAILED_LOG)

    async def _review(self) -> None:
        await self._repo.add_check(self._pull.head, "changelog", "success")
        note = ("shop/cart.py", 11, "An average of 0 reads as free. Return None for an empty cart?")
        self._repo.review(self._pull.number, "One small thing.", author=BEN.login, comments=[note])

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

    async def _merge(self) -> None:
        pull = self._pull
        await self._repo.add_check(pull.head, "changelog", "success")
        try:
            await self._repo.merge(pull.number, by=BEN.login)
        except GitFailed:
            raise SaysoError("The pull request still conflicts. Ask Sayso to resolve that first.") from None
        await self._tell(BEN.id, "Merged. Thanks!")
