"""`checkout`: moving a thread that has nothing unpublished to another branch, pull request or repository."""

from dataclasses import dataclass, replace
from typing import Annotated

from agent.errors import ToolError
from agent.tools import ToolOutput
from bot.chat.access import Access
from bot.chat.markup import escape
from bot.chat.renames import Renames
from bot.chat.watching import watch_key, watch_message
from bot.store import blobs, watches, workspaces
from bot.store.tables import Watch
from bot.tools.active import ActiveRun
from bot.tools.call import Call
from bot.tools.kind import FreeTool, telling_the_thread
from bot.tools.permission import Permission
from bot.tools.sources import Sources
from bot.workspace.checkout import Checkpoint, Theirs
from bot.workspace.checkout.refusals import listed
from bot.workspace.lifecycle import UPLOADS
from bot.workspace.saved import store_checkpoint
from bot.workspace.target import new_branch
from bot.workspace.upstream import catch_up, why_not_pushable
from github_ops import GitHubApp, NotFound, PullRequest, Reads, Refused, Repository
from github_ops.branches import find_branch
from github_ops.issues import Issues
from github_ops.links import linked_branch, references

EARLIER_FILES = "earlier-files.tar.gz"


@dataclass(frozen=True)
class _Place:
    """Someone's `branch`, or with none, a new one of the thread's own from `base`."""

    base: str
    branch: str = ""
    theirs: Theirs | None = None
    remark: str = ""


@dataclass
class CheckOut(FreeTool):
    name, needs_repository = "checkout", False
    github: GitHubApp
    reads: Reads
    issues: Issues
    permission: Permission
    sources: Sources
    renames: Renames
    access: Access

    async def answer(
        self,
        call: Call,
        target: Annotated[str, "A branch, or a pull request as #12."],
        repo: str | None = None,
        as_base: Annotated[bool, "Start a new branch from it, and never add to it."] = False,
    ) -> ToolOutput:
        """Move this thread to a branch, a pull request or another repository, to run it or add to it."""
        active, server = call.active, self.github.server_url
        repo, target = linked_branch(target, server) or (repo, target.strip())
        pointed_at = (
            next(iter(references(target, server)), None) if "#" in target or "/pull/" in target else None
        )
        async with telling_the_thread(active):
            repository = await self.permission.to_read(active, (pointed_at and pointed_at.repo) or repo)
            if pointed_at:
                place = await self._pull_request(repository.name, pointed_at.number)
            else:
                place = await self._branch(repository, target)
        if as_base and place.theirs and not place.theirs.fork:
            place = _Place(place.branch)
        before = await active.workspace.stored() if active.thread.lineage else None
        if before and before.lineage.repo == repository.name and before.lineage.branch == place.branch:
            news = (await catch_up(active.workspace, self.reads, active.run.title)).news
            return ToolOutput(f"The thread is on `{place.branch}` already. {news}".strip())
        left_behind = await (_refuse_unpublished(active) if before else _keep_loose_files(active))
        told = await self._move(active, repository, place)
        return ToolOutput(
            " ".join(filter(None, [told, left_behind, "Read a file again before you edit it."]))
        )

    async def _pull_request(self, repo: str, number: int) -> _Place:
        if not isinstance(pull := await self.issues.get(repo, number), PullRequest):
            raise ToolError(f"#{number} is an issue, so it has no branch. Work where you are.")
        if pull.state != "open":
            raise Refused(f"Pull request #{number} is {pull.state}, so its branch takes no more work.")
        return _of_pull_request(pull)

    async def _branch(self, repository: Repository, name: str) -> _Place:
        """The default branch, or a protected one, takes only pull requests, so it becomes the base."""
        repo = repository.name
        branch = await find_branch(self.github, repo, name)
        if branch is None and name.startswith("origin/"):
            branch = await find_branch(self.github, repo, name.removeprefix("origin/"))
        if branch is None:
            raise NotFound(f"{repo} has no branch named `{name}`. Write a pull request as #12.")
        if branch.name == repository.default_branch:
            return _Place(branch.name)
        if branch.protected:
            return _Place(branch.name, remark=f"`{branch.name}` is protected, so I cannot push to it.")
        pull = await self.reads.find_pull_request(repo, branch.name)
        if pull and pull.state == "open":
            return _of_pull_request(pull)
        return _Place(repository.default_branch, branch.name, Theirs(branch.author))

    async def _move(self, active: ActiveRun, repository: Repository, place: _Place) -> str:
        """Returns what the thread was told."""
        repo, workspace, theirs = repository.name, active.workspace, place.theirs
        async with active.interrupt.during(repeatable=True):
            if theirs:
                state = await workspace.checkout(repo).take_up(place.base, place.branch, theirs)
            else:
                branch = new_branch(active.run.title, active.policy.repo(repo).branch_prefix)
                state = await workspace.checkout(repo).begin(place.base, branch)
        if theirs:
            where = f"pull request #{theirs.pull}" if theirs.pull else f"branch `{place.branch}`"
            obstacle = await why_not_pushable(self.github, self.reads, state.lineage)
            told = f"I am now on {theirs.owner}'s {where} in {repo}. {obstacle}".strip()
        else:
            told = f"{place.remark} I am now on a new branch from `{place.base}` in {repo}.".strip()
        if (previous := active.thread.repo) not in (None, repo):
            await self.sources.note_repository(active, await self.reads.repository(str(previous)))
        if theirs:
            source = f"{repo}#{theirs.pull}" if theirs.pull else f"the branch {place.branch}"
            await self.sources.note_authors(active, source, [theirs.owner], repo)
        await self.renames.bind(repository)
        await _store(active, repository, state, told, await self.access.login(active.run.requester))
        await (workspace.align() if previous == repo else active.box())
        return told


def _of_pull_request(pull: PullRequest) -> _Place:
    branch = f"pull/{pull.number}" if pull.from_fork else pull.branch
    return _Place(pull.base, branch, Theirs(pull.author, pull.number, pull.url, pull.from_fork))


async def _refuse_unpublished(active: ActiveRun) -> None:
    await active.workspace.save()
    if changes := await active.workspace.checkout().unpublished(await active.workspace.stored()):
        raise ToolError(
            f"Not moved, because changes to {listed(changes.paths)} are unpublished and would be lost. "
            "Publish them, or copy them outside the checkout and undo them."
        )


async def _keep_loose_files(active: ActiveRun) -> str:
    """What was made before the thread had a repository goes along as an upload."""
    sandbox = (await active.box()).sandbox
    packed = f"{sandbox.tmpdir}/{EARLIER_FILES}"
    done = await sandbox.exec(
        '[ -z "$(ls -A)" ] || { tar -czf "$PACKED" . && echo packed; }', env={"PACKED": packed}
    )
    if done.exit_code:
        raise ToolError("Not moved, because the files in the working folder could not be packed.")
    if not done.stdout:
        return ""
    data = await sandbox.download(packed, max_bytes=active.policy.limits.max_file_mb * 2**20)
    async with active.change() as change:
        await blobs.put(change.session, change.thread.id, UPLOADS + EARLIER_FILES, data)
    return f"The working folder's earlier files are in {sandbox.tmpdir}/uploads/{EARLIER_FILES}."


async def _store(
    active: ActiveRun, repository: Repository, state: Checkpoint, told: str, login: str | None
) -> None:
    """One transaction, so that after a crash the thread is wholly in one place or the other."""
    repo = repository.name
    async with active.change() as change:
        thread, session = change.thread, change.session
        epoch = (thread.lineage or {}).get("epoch", 0) + 1
        await store_checkpoint(change, replace(state, lineage=replace(state.lineage, epoch=epoch)))
        if (watch := await session.get(Watch, thread.id)) and not watch.ended_at:
            watches.end(watch)
            await active.outbox.put(change, watch_key(watch), watch_message(watch, ["The thread has moved."]))
        if thread.repo != repo:  # its sandbox was made for the other
            thread.repo, thread.repo_id, thread.settled, thread.fixes = repo, repository.id, True, None
            active.run.login = login
            (await workspaces.get(session, thread.id)).built = False
            change.after_commit.append(active.workspace.recheck)
        await blobs.put(session, thread.id, blobs.INSTRUCTIONS, b"")
        active.run.wording = active.run.published = None  # they would be taken for the new branch's
        active.outbox.say(change, escape(told))
