"""App Home: a person's waiting approvals, recent runs, link and preferences."""

from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.cards import load_view
from bot.chat.markup import escape, fit, inline_code
from bot.chat.service import SlackError
from bot.chat.wording import count, moment, money
from bot.config import PolicyFile
from bot.slack.api import Slack
from bot.slack.blocks import Block, context, literal, section
from bot.store import Database, cards, runs, triggers, watches
from bot.store.tables import User

LISTED = 10
_STATES = {
    "queued": "Queued",
    "running": "Working",
    "parked": "Waiting for a decision",
    "succeeded": "Finished",
    "stopped": "Stopped",
    "expired": "Its card expired",
    "capped": "Reached a limit",
    "refused": "No access",
    "unlinked": "GitHub not linked",
}


@dataclass(frozen=True)
class Home:
    slack: Slack
    database: Database
    policy: PolicyFile
    access: Access

    async def show(self, user: str) -> None:
        blocks = [
            _heading("Waiting for a decision"),
            *(await self._cards(user) or [context("Nothing is waiting.")]),
            _heading("Your recent runs"),
            *(await self._runs(user) or [context("None yet. Mention me in a thread, or send me a message.")]),
            *await self._unasked(user),
            _heading("Your settings"),
            await self._settings(user),
        ]
        await self.slack.send("views.publish", user_id=user, view={"type": "home", "blocks": blocks})

    async def _cards(self, user: str) -> list[Block]:
        """Their own, and those of the repositories where they are an approver."""
        policy = self.policy.current
        names = (name for section in policy.repos for name in policy.names_of(section))
        repos = {name: policy.repo(name).approvers or () for name in names}
        groups = {entry for approvers in repos.values() for entry in approvers if entry.startswith("S")}
        try:
            person = await self.slack.person(user, groups, recent=True)
        except SlackError:  # such as a plan with no user groups
            person = await self.slack.person(user, recent=True)
        can_approve = not (person.is_guest or person.is_external)
        theirs = [
            name for name, listed in repos.items() if can_approve and {user, *person.groups} & {*listed}
        ]
        async with self.database.read() as session:
            rows = await cards.waiting_for(session, user, theirs, LISTED + 1)
        blocks = []
        for card, thread in rows[:LISTED]:
            view = load_view(card.view)
            blocks.append(
                section(
                    f"{fit(' '.join(view.summary.split()), 200)} · <{self.slack.link(thread)}|Open thread>\n"
                    f"Asked by <@{view.requester}> · expires {moment(card.expires_at)}"
                )
            )
        return blocks + ([context("More are waiting; these expire first.")] if len(rows) > LISTED else [])

    async def _runs(self, user: str) -> list[Block]:
        async with self.database.read() as session:
            rows = await runs.recent_of(session, user, LISTED)
        return [
            section(
                f"{escape(run.title or run.purpose.capitalize())} · "
                f"<{self.slack.link(thread)}|Open thread>\n"
                f"{_STATES.get(run.ending or run.state, 'Failed')} · {thread.repo or 'no repository'} · "
                f"{count(run.steps, 'step')} · "
                f"{money(run.cost_usd) if run.priced else 'cost unknown'} · {moment(run.created_at)}"
            )
            for run, thread in rows
        ]

    async def _unasked(self, user: str) -> list[Block]:
        """What may start a run for them."""
        async with self.database.read() as session:
            watched, paused = (
                await watches.live(session, LISTED + 1, owner=user),
                await triggers.pauses(session),
            )
        lines = [
            f"<{watch.url}|{thread.repo}#{watch.number}> · <{self.slack.link(thread)}|Thread>"
            for watch, thread in watched[:LISTED]
        ] + (["And more."] if len(watched) > LISTED else [])
        for name, trigger in self.policy.current.triggers.items():
            if trigger.owner == user:
                state = f" · *paused*, because {escape(paused[name])}" if paused.get(name) else ""
                lines.append(
                    f"{inline_code(name)} in <#{trigger.channel}>, {inline_code(trigger.cause)}{state}"
                )
        return [_heading("Watched pull requests and triggers"), *map(section, lines[:40])] if lines else []

    async def _settings(self, user: str) -> Block:
        login = await self.access.login(user)
        async with self.database.read() as session:
            row = await session.get(User, user) or User(id=user)
        link = (
            f"linked as {escape(login)}" if login else "not linked. Send me `link` to connect your account."
        )
        preferences = "turned off by the operator"
        if self.policy.current.standing_preferences:
            preferences = (
                f"`auto push {'on' if row.auto_push else 'off'}`, `auto pr {'on' if row.auto_pr else 'off'}`"
            )
        return section(f"*GitHub* {link}\n*Standing preferences* {preferences}")


def _heading(text: str) -> Block:
    return {"type": "header", "text": literal(text)}
