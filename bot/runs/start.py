"""Starting a run: whose access, which repository, and a workspace that is up to date."""

from collections.abc import Iterator
from dataclasses import dataclass

from agent.models import Model
from bot.chat.access import Access
from bot.chat.markup import escape
from bot.chat.progress import WORKING
from bot.chat.renames import Renames
from bot.chat.requests import Request
from bot.chat.service import Chat
from bot.gate import Journal
from bot.runs.prompt import instructions
from bot.runs.toolkit import Toolkit
from bot.store import blobs, mail, runs
from bot.store.tables import InboxItem, Json, User
from bot.store.threads import Change
from bot.tools.active import ActiveRun
from bot.tools.guides import guides_in_advance
from bot.workspace.provisioning import Provisioning
from bot.workspace.saved import store_checkpoint
from bot.workspace.target import Target, Targets, new_branch, title_of
from bot.workspace.upstream import catch_up
from github_ops import GitHubApp, NotInstalled, Reads

EARLIER_REQUESTS = 10


@dataclass(frozen=True)
class Starts:
    github: GitHubApp
    reads: Reads
    access: Access
    chat: Chat
    journal: Journal
    toolkit: Toolkit
    model: Model
    renames: Renames

    async def start(self, active: ActiveRun) -> None:
        """Safe to repeat. Raises an explained error if the run may not, or cannot, go ahead."""
        run = active.run
        async with active.claim.read() as session:
            requests = [self._typed(active, mention) for mention in await mail.unheard(session, run)]
        if active.thread.repo:
            login: str | None = await self.access.require(run.requester, await self._follow(active), "read")
        elif run.purpose == "task" and not active.thread.settled:
            login = await self._settle(active, requests)
        else:
            login = None
        title = title_of("\n".join(requests), active.thread.repo) if run.purpose == "task" else ""
        prompt = news = ""
        contained = False
        if run.purpose == "task":
            active.reporter.status("Preparing the workspace…")
            contained = (await active.box()).sandbox.contained
            if active.thread.lineage and active.thread.lineage["published"]:
                news = (await catch_up(active.workspace, self.reads, title)).news
            prompt = await self._prompt(active)
            active.reporter.status(WORKING)
        async with active.change() as change:
            runs.start(active.run, login=login, title=title, tree=(change.thread.lineage or {}).get("tree"))
            if news:
                change.note(news)
            if prompt:
                await _store_prompt(change, prompt)
            await self.journal.run_started(change, active.run, await self._enabled(active, change, contained))

    async def prompt_of(self, active: ActiveRun) -> str:
        """The one that the run started with, or a new one if `checkout` has moved the thread since."""
        async with active.claim.read() as session:
            if stored := await blobs.get(session, active.thread.id, blobs.INSTRUCTIONS):
                return stored.decode()
        prompt = await active.patiently(lambda: self._prompt(active))
        async with active.change() as change:
            await _store_prompt(change, prompt)
        return prompt

    async def _follow(self, active: ActiveRun) -> str:
        """The repository's present name, which the thread takes up."""
        found, thread = await self.renames.follow(active.thread), active.thread
        if (found.name, found.id) != (thread.repo, thread.repo_id):
            async with active.change() as change:
                change.thread.repo, change.thread.repo_id = found.name, found.id
                change.thread.lineage = thread.lineage and thread.lineage | {"repo": found.name}
                if found.name != thread.repo:
                    change.note(f"The repository {thread.repo} has been renamed to {found.name}.")
        return found.name

    def _typed(self, active: ActiveRun, mention: InboxItem) -> str:
        return active.mask(self.chat.plain(Request.of(mention)))

    async def _settle(self, active: ActiveRun, requests: list[str]) -> str | None:
        """A request that is refused settles nothing, so the next one may name another repository."""
        thread, requester = active.thread, active.run.requester
        async with active.claim.read() as session:
            rows = await mail.received(
                session, thread_id=thread.id, kind="mention", user=requester, state="done"
            )
            earlier = [self._typed(active, mention) for mention in reversed(rows[-EARLIER_REQUESTS:])]
        targets = Targets(active.policy, self.github, self.reads)
        target = await targets.find([*requests, *earlier], thread.channel)
        login = checkpoint = None
        if repository := target.repository:
            login = await self.access.require(requester, repository.name, "read")
            await self.renames.bind(repository)
            prefix = active.policy.repo(repository.name).branch_prefix
            branch = new_branch(title_of("\n".join(requests), repository.name), prefix)
            checkout, default = active.workspace.checkout(repository.name), repository.default_branch
            checkpoint = await checkout.begin(target.base or default, branch, default)
        async with active.change() as change:
            change.thread.settled = True
            if repository and checkpoint:
                change.thread.repo, change.thread.repo_id = checkpoint.lineage.repo, repository.id
                await store_checkpoint(change, checkpoint)
            for caveat in _caveats(active, target):
                active.outbox.say(change, f":warning: {escape(caveat)}")
                change.note(caveat)
        return login

    async def _prompt(self, active: ActiveRun) -> str:
        environment = await Provisioning(active.workspace, active.interrupt).begin()
        extra = [environment, self.toolkit.skills(active.policy).prompt, active.policy.agent.instructions]
        if not active.thread.repo:
            return instructions(repo=None, base="", guide=None, template=None, extra=extra)
        checkout, checkpoint = active.workspace.checkout(), await active.workspace.stored()
        return instructions(
            repo=active.thread.repo,
            base=checkpoint.lineage.base,
            guide=await checkout.instructions(checkpoint),
            template=await checkout.pull_request_template(checkpoint),
            extra=[*extra, await guides_in_advance(active)],
        )

    async def _enabled(self, active: ActiveRun, change: Change, contained: bool) -> Json:
        policy = active.policy
        user = await change.session.get(User, active.run.requester)
        allowed = user if policy.standing_preferences else None
        enabled = {
            "purpose": active.run.purpose,
            "github_login": active.run.login,
            "policy_digest": policy.digest,
            "auto_push": bool(allowed and allowed.auto_push),
            "auto_pr": bool(allowed and allowed.auto_pr),
        }
        if active.run.purpose != "task":
            return enabled
        return enabled | {
            "model": self.model.name,
            "sandbox": active.workspace.pool.backend,
            "contained": contained,
            "preset": policy.rules(contained).preset,
            "network_allow": list(policy.network.allow),
            "skills": list(policy.agent.skills),
            "mcp_servers": list(policy.mcp),
        }


async def _store_prompt(change: Change, prompt: str) -> None:
    await blobs.put(change.session, change.thread.id, blobs.INSTRUCTIONS, prompt.encode(errors="replace"))


def _caveats(active: ActiveRun, target: Target) -> Iterator[str]:
    """What people should know before the work, not after it."""
    repository = target.repository
    if target.missing:
        instead = f"on this channel's {repository.name} instead" if repository else "with no repository"
        yield f"{NotInstalled(target.missing)} This thread works {instead}."
    if repository is None:
        return
    if repository.archived:
        yield f"{repository.name} is archived, so I can read it but not publish to it."
    rule = active.policy.repo(repository.name).approval_rule
    people = rule.approvers or ()
    is_listed = not people or active.run.requester in people or any(id.startswith("S") for id in people)
    if active.thread.channel.startswith("D") and (
        rule.second_person or rule.approvals_needed > 1 or not is_listed
    ):
        yield (
            f"Cards for {repository.name} need someone else's approval, and nobody else can see this "
            "conversation. For work that needs one, ask me in a channel."
        )
