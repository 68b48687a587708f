"""From the workspace to the exact actions of a publish. Whatever would fail for sure is refused here."""

import asyncio
from dataclasses import dataclass
from itertools import groupby
from urllib.parse import urlsplit

from bot.chat.access import Access
from bot.chat.markup import clip
from bot.chat.renames import Renames
from bot.chat.service import Chat
from bot.config import Settings
from bot.store.permits import failed_publish
from bot.store.tables import User, Wording
from bot.tools.active import ActiveRun
from bot.tools.publish.authors import authors_of
from bot.tools.publish.checks import run_checks
from bot.tools.publish.obstacles import checked_against_github
from bot.tools.publish.proof import CheckReport
from bot.tools.publish.route import route_of, with_closing_line
from bot.workspace.checkout import Limits, NothingToPublish, Plan, ProposedCommit, Unpublishable
from bot.workspace.checkout.refusals import listed
from bot.workspace.upstream import catch_up
from github_ops import GitHubApp, Person, PullRequest, Reads
from policies import Action, actions, find, is_secret_file, sensitive

MAX_TITLE = 256
MAX_BODY = 60_000


@dataclass(frozen=True)
class Publication:
    """`pull` is the open pull request that the push would update. `sensitive` maps paths to reasons.

    `alternative` are the actions of the plan `separate`. `obstacle` says why a separate one is the only way.
    """

    proposal: ProposedCommit
    title: str
    actions: tuple[Action, ...]
    pull: PullRequest | None
    sensitive: dict[str, str]
    why: str
    authors: tuple[str, ...]
    checks: CheckReport
    separate: Plan | None = None
    alternative: tuple[Action, ...] = ()
    obstacle: str = ""


@dataclass(frozen=True)
class Publications:
    github: GitHubApp
    reads: Reads
    access: Access
    chat: Chat
    settings: Settings
    renames: Renames

    async def prepare(
        self, active: ActiveRun, wording: Wording, reverted: actions.Push | None = None
    ) -> Publication:
        repo = active.thread.repo
        assert repo is not None
        title = clip(active.mask(" ".join(wording.title.split())), MAX_TITLE)
        if not title or len(wording.body) + len(wording.message) > MAX_BODY:
            raise Unpublishable(
                f"A publish needs a title, and at most {MAX_BODY:,} characters of description and message."
            )
        login = await self.access.require(active.run.requester, repo, "write")
        # Its rules are read from here on, and it may have been renamed since the run began.
        if (await self.renames.follow(active.thread)).archived:
            raise Unpublishable(f"{repo} is archived, so it takes no changes. An admin can unarchive it.")
        upstream = await catch_up(active.workspace, self.reads, title)
        if upstream.news:
            await active.note(upstream.news)
        if upstream.conflicts:
            raise Unpublishable(
                f"Nothing was published, because newer commits conflict with the work in "
                f"{listed(upstream.conflicts)}. The conflicts must be resolved first."
            )
        await self._redo_refused_commits(active)
        link = self.chat.link(active.thread)
        route = await route_of(active, self.github, self.reads, title, reverted)
        authors = [active.run] if reverted else await authors_of(active)
        author, committer = await self._person(active, active.run.requester, login), await self._committer()
        trailers = [f"Requested-by: {author.name} (@{login})", f"Slack-Thread: {link}"]
        for run in authors:
            if run.login and run.requester != active.run.requester:
                other = await self._person(active, run.requester, run.login)
                trailers.append(f"Co-authored-by: {other.name} <{other.email}>")
        text = active.mask(wording.message.strip()) or title
        checkout, checkpoint, limits = active.workspace.checkout(), route.state, active.policy.limits
        proposal = await checkout.propose(
            checkpoint,
            message=text,
            trailers=trailers,
            author=author,
            committer=committer,
            leave_out=is_secret_file,
            signing_key=self.settings.commit_signing_key,
            limits=Limits(limits.max_publish_files, total_bytes=limits.max_publish_mb * 2**20),
        )
        proposal = route.directed(proposal)
        plan, pull = proposal.plan, None if route.obstacle else upstream.pull
        if (pull or plan.theirs) and not plan.needs_push:
            where = pull.url if pull else f"`{plan.branch}`"
            left_out = "".join(f" {caution}" for caution in proposal.cautions)
            raise NothingToPublish(
                f"There is nothing new to publish: {where} has all of the changes.{left_out}"
            )
        if secrets := await asyncio.to_thread(_secrets_in, proposal):
            raise Unpublishable(
                "Nothing was published, because the change adds what looks like a secret: "
                f"{'; '.join(secrets[:10])}. "
                "Take it out, for example by reading it from the environment, and publish again."
            )
        proposal = await checked_against_github(self.github, proposal, self.settings)
        checks = await run_checks(active, proposal)

        intended: list[Action] = []
        if plan.needs_commit:
            intended.append(actions.Commit(repo, plan.branch, plan.new, proposal.message))
        if plan.needs_push:
            intended.append(actions.Push(repo, plan.branch, plan.old, plan.new))
        separate, alternative = route.alternative(plan), list[Action]()
        if separate:
            alternative.append(actions.Push(repo, separate.branch, None, plan.new))
        if separate or not (pull or reverted):
            template = "" if wording.body.strip() else await checkout.pull_request_template(checkpoint) or ""
            description = f"{wording.body.strip() or wording.summary.strip()}\n\n{template}".strip()
            description = with_closing_line(description, active.thread.fixes)
            credit = f"Requested by @{login} in [a Slack thread]({link})."
            body = "\n\n---\n".join(
                filter(None, [active.mask(description), checks.for_pull_request(plan.new), credit])
            )
            its, draft = separate or plan, active.repo_policy.draft
            opening = actions.PullRequest(repo, its.branch, its.new, its.base, title, body, draft)
            (alternative if separate else intended).append(opening)
        touched = proposal.own_paths if plan.needs_push else proposal.changes.paths
        reasons = await asyncio.to_thread(sensitive, touched, active.repo_policy.sensitive_paths)
        why = active.mask(wording.body.strip() or wording.summary.strip() or wording.message.strip())
        people = tuple(run.requester for run in authors)
        return Publication(
            proposal,
            title,
            tuple(intended),
            pull,
            reasons,
            why,
            people,
            checks,
            separate,
            tuple(alternative),
            route.obstacle,
        )

    async def _redo_refused_commits(self, active: ActiveRun) -> None:
        """GitHub would refuse a commit with a secret or no signature again, even under one that mends it."""
        async with active.claim.read() as session:
            failed = await failed_publish(session, active.thread)
        if failed is None or (failed.kind, failed.state) != ("push", "failed"):
            return
        state = await active.workspace.stored()
        lineage = state.lineage
        is_unpushed = lineage.head == failed.action["new"] != lineage.published
        if is_unpushed and (lineage.tree != lineage.baseline or self.settings.commit_signing_key):
            await active.workspace.move_to(await active.workspace.checkout().uncommit(state))

    async def _person(self, active: ActiveRun, id: str, login: str) -> Person:
        async with active.claim.read() as session:
            user = await session.get(User, id)
        account = f"{user.github_id}+{login}" if user and user.github_login == login else login
        name = " ".join((await self.chat.name(id)).replace("<", " ").replace(">", " ").split())
        return Person(name or login, self._address(account))

    async def _committer(self) -> Person:
        """The App, or the operator's signing account."""
        app = (await self.github.identity()).login
        return Person(self.settings.commit_name or app, self.settings.commit_email or self._address(app))

    def _address(self, account: str) -> str:
        return f"{account}@users.noreply.{urlsplit(self.settings.github_server_url).hostname}"


def _secrets_in(proposal: ProposedCommit) -> list[str]:
    named = [file.path for file in proposal.changes.files if file.old_path or file.status == "added"]
    found = [f"in a file's name ({finding.kind})" for finding in find("\n".join(named))]
    for (_, path), group in groupby(proposal.added_lines, key=lambda line: (line.commit, line.path)):
        added = list(group)
        for finding in find("\n".join(line.text.replace("\n", " ") for line in added)):
            found.append(f"{path}, line {added[finding.line - 1].number} ({finding.kind})")
    return found
