"""One repository on the stand-in, and what people do to it."""

import asyncio
from collections.abc import Iterable, Iterator
from pathlib import Path

from bot.demo.standins.clock import Clock
from bot.demo.standins.github.git import Files, GitFailed, checked_out, git, identity, import_stream
from bot.demo.standins.github.records import ZERO, Activity, CheckRun, Comment, Issue, Pull, Review, Status

ROLES = {
    "admin": "admin",
    "maintain": "write",
    "write": "write",
    "triage": "read",
    "read": "read",
    "none": "none",
}
RULES = ("creation", "update", "deletion", "non_fast_forward", "pull_request", "required_signatures")


class Repository:
    def __init__(
        self, name: str, path: Path, url: str, branch: str, clock: Clock, ids: Iterator[int]
    ) -> None:
        self.name = name
        self.owner, _, self.short_name = name.partition("/")
        self.path = path
        self.url = url
        self.default_branch = branch
        self.id = next(ids)
        self.installed = True
        self.private = True
        self.hides_refs = False  # as private repositories are reported to do, from a token without contents
        self.archived = False
        self.roles: dict[str, str] = {}
        self.rules: list[tuple[str, str]] = []
        self.pattern_rules: list[dict[str, object]] = []
        """Rules on names and messages, which the API lists for every branch. No push is checked."""
        self.app_bypasses = False
        """Whether the App is on the ruleset's bypass list."""
        self.protected: list[str] = []
        """Branch patterns under classic protection, which the rules endpoint does not list."""
        self.blocked_secret: str | None = None
        """An extended regular expression that push protection refuses in added lines."""
        self.workflow_check_timeouts = 0
        """How many of the next pushes are refused because GitHub's check for workflow files timed out."""
        self.pulls: list[Pull] = []
        self.issues: list[Issue] = []
        self.checks: list[CheckRun] = []
        self.statuses: list[Status] = []
        self.received: list[int] = []
        """The size in bytes of each push."""
        self.activity: list[Activity] = []
        self.lock = asyncio.Lock()
        """Held while refs move, so that each move is credited to the right actor."""
        self._clock = clock
        self._ids = ids

    # Looking

    async def git(self, *arguments: str, **environment: str) -> str:
        output = await git(self.path, *arguments, stdin=b"", **environment)
        return output.decode(errors="replace").removesuffix("\n")

    async def refs(self) -> dict[str, str]:
        lines = await self.git("for-each-ref", "--format=%(refname) %(objectname)")
        return dict(line.split(" ") for line in lines.splitlines())

    async def branches(self) -> dict[str, str]:
        refs = (await self.refs()).items()
        return {ref.removeprefix("refs/heads/"): sha for ref, sha in refs if ref.startswith("refs/heads/")}

    async def head(self, ref: str | None = None) -> str | None:
        """The commit that a branch or an id names, if there is one."""
        try:
            name = f"{ref or self.default_branch}^{{commit}}"
            return await self.git("rev-parse", "--verify", "--end-of-options", name)
        except GitFailed:
            return None

    async def read(self, path: str, ref: str | None = None) -> bytes:
        return await git(self.path, "cat-file", "blob", f"{ref or self.default_branch}:{path}")

    async def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return not await self.git("rev-list", "-1", ancestor, f"^{descendant}", "--")

    def pull(self, number: int) -> Pull:
        return {pull.number: pull for pull in self.pulls}[number]

    def issue(self, number: int) -> Issue | Pull:
        """Issues and pull requests are numbered together."""
        numbered: list[Issue | Pull] = [*self.issues, *self.pulls]
        return {each.number: each for each in numbered}[number]

    async def diff(self, number: int) -> str:
        pull = self.pull(number)
        return await self.git("-c", "core.quotePath=false", "diff", f"{pull.base_sha}...{pull.head_sha}")

    async def mergeable(self, number: int) -> bool:
        try:
            await self._merged_tree(self.pull(number))
        except GitFailed:
            return False
        return True

    # Settings

    def set_access(self, login: str, role: str) -> None:
        if role not in ROLES:
            raise ValueError(f"Unknown role {role!r}. Choose from {', '.join(ROLES)}.")
        self.roles[login.lower()] = role

    def add_ruleset(self, pattern: str, *rules: str) -> None:
        """Apply rules to the branches that match. Signatures count if their key is in `signing_keys`."""
        if unknown := set(rules) - set(RULES):
            raise ValueError(f"Unknown rules {sorted(unknown)}. Choose from {', '.join(RULES)}.")
        self.rules += [(pattern, rule) for rule in rules]

    # What people do

    async def commit(
        self,
        files: Files,
        *,
        branch: str | None = None,
        author: str = "octo-dev",
        message: str = "Change files",
    ) -> str:
        """Push one commit. A new branch starts from the default one."""
        branch = branch or self.default_branch
        async with self.lock:
            heads = await self.branches()
            parent = heads.get(branch) or heads.get(self.default_branch)
            stream = import_stream(f"refs/heads/{branch}", parent, files, author, message, self._clock.now())
            sha = (await git(self.path, "fast-import", "--quiet", stdin=stream)).decode().strip()
            await self.record(f"refs/heads/{branch}", heads.get(branch, ZERO), sha, author, "push")
        return sha

    async def move_branch(self, branch: str, sha: str | None, *, by: str = "octo-dev") -> None:
        """Force-push a branch to a commit that the repository has; None deletes it."""
        async with self.lock:
            await self.move(f"refs/heads/{branch}", sha or ZERO, by)

    def open_pull(
        self, head: str, base: str, heads: dict[str, str], *, title: str, body: str, author: str
    ) -> Pull:
        number = self._next_number()
        url, now = f"{self.url}/pull/{number}", self._clock.stamp()
        pull = Pull(number, title, body, head, base, author, False, url, now, heads[head], heads[base])
        self.pulls.append(pull)
        return pull

    async def add_pull(
        self,
        files: Files,
        *,
        branch: str,
        title: str,
        body: str = "",
        author: str = "octo-dev",
        fork: bool = False,
    ) -> Pull:
        """Someone commits to a branch, here or in their fork, and opens a pull request for it."""
        base = self.default_branch
        if not fork:
            await self.commit(files, branch=branch, author=author, message=title)
            return self.open_pull(branch, base, await self.branches(), title=title, body=body, author=author)
        start = (await self.branches())[base]
        pull = self.open_pull(
            branch, base, {branch: start, base: start}, title=title, body=body, author=author
        )
        pull.fork = f"{author}/{self.short_name}"
        await self.commit_to_fork(pull.number, files)
        return pull

    async def commit_to_fork(self, number: int, files: Files) -> str:
        """As on GitHub, this repository holds a fork's commits under refs/pull."""
        pull, ref = self.pull(number), f"refs/pull/{number}/head"
        stream = import_stream(ref, pull.head_sha, files, pull.author, pull.title, self._clock.now())
        async with self.lock:
            pull.head_sha = (await git(self.path, "fast-import", "--quiet", stdin=stream)).decode().strip()
        return pull.head_sha

    def add_issue(
        self, title: str, body: str = "", *, author: str = "octo-dev", labels: Iterable[str] = ()
    ) -> Issue:
        number = self._next_number()
        url, now = f"{self.url}/issues/{number}", self._clock.stamp()
        self.issues.append(Issue(number, title, body, author, url, now, labels=list(labels)))
        return self.issues[-1]

    async def merge(
        self, number: int, *, by: str = "octo-dev", squash: bool = False, delete_branch: bool = False
    ) -> str:
        """Merge a pull request. Raises `GitFailed` if it conflicts."""
        pull = self.pull(number)
        if pull.closed_at:
            raise ValueError(f"Pull request {number} is closed.")
        async with self.lock:
            parents = ["-p", pull.base_sha] + ([] if squash else ["-p", pull.head_sha])
            tree, message = await self._merged_tree(pull), f"{pull.title} (#{number})"
            pull.merge_sha = await self.git("commit-tree", tree, *parents, "-m", message, **identity(by))
            self.close(number)
            await self.move(f"refs/heads/{pull.base}", pull.merge_sha, by, "pr_merge")
            if delete_branch and not pull.fork:
                await self.move(f"refs/heads/{pull.head}", ZERO, by)
        return pull.merge_sha

    def close(self, number: int) -> None:
        self.issue(number).closed_at = self._clock.stamp()

    def comment(
        self,
        number: int,
        body: str,
        *,
        author: str = "octo-dev",
        path: str | None = None,
        line: int | None = None,
        in_reply_to: int | None = None,
    ) -> Comment:
        issue, comment_id = self.issue(number), next(self._ids)
        url = f"{issue.url}#{'discussion_r' if path else 'issuecomment-'}{comment_id}"
        comment = Comment(comment_id, author, body, self._clock.stamp(), url, path, line, in_reply_to)
        issue.comments.append(comment)
        return comment

    def review(
        self,
        number: int,
        body: str = "",
        *,
        author: str = "octo-dev",
        state: str = "CHANGES_REQUESTED",
        comments: Iterable[tuple[str, int, str]] = (),
    ) -> Review:
        """Submit a review, with comments as (path, line, text)."""
        pull = self.pull(number)
        review = Review(next(self._ids), author, state, body, self._clock.stamp(), pull.head_sha)
        pull.reviews.append(review)
        for path, line, text in comments:
            self.comment(number, text, author=author, path=path, line=line).review = review.id
        return review

    async def add_check(
        self,
        ref: str,
        name: str = "tests",
        conclusion: str | None = "failure",
        *,
        log: str | None = "",
        summary: str = "",
    ) -> CheckRun:
        """Report a check on a branch's head or a commit."""
        if not (sha := await self.head(ref)):
            raise ValueError(f"{self.name} has no {ref}.")
        self.checks.append(CheckRun(next(self._ids), sha, name, conclusion, summary, log))
        self.checks[-1].reported_at = self._clock.stamp()
        return self.checks[-1]

    async def add_status(
        self,
        ref: str,
        context: str = "ci/jenkins",
        state: str = "failure",
        *,
        description: str = "",
        url: str | None = None,
    ) -> Status:
        """Report a commit status: error, failure, pending or success. It replaces its context's last."""
        if not (sha := await self.head(ref)):
            raise ValueError(f"{self.name} has no {ref}.")
        self.statuses.append(
            Status(next(self._ids), sha, context, state, description, url, self._clock.stamp())
        )
        return self.statuses[-1]

    # Moving refs, with the lock held

    async def move(self, ref: str, after: str, actor: str, kind: str | None = None) -> Activity:
        before = (await self.refs()).get(ref, ZERO)
        await self.git("update-ref", ref, after, before)
        return await self.record(ref, before, after, actor, kind)

    async def record(
        self, ref: str, before: str, after: str, actor: str, kind: str | None = None
    ) -> Activity:
        if before == ZERO:
            kind = "branch_creation"
        elif after == ZERO:
            kind = "branch_deletion"
        elif kind is None:
            kind = "push" if await self.is_ancestor(before, after) else "force_push"
        self.activity.append(Activity(next(self._ids), ref, before, after, kind, actor, self._clock.stamp()))
        for pull in self.pulls:
            head = None if pull.fork else f"refs/heads/{pull.head}"
            if pull.closed_at or ref not in (head, f"refs/heads/{pull.base}"):
                continue
            if after == ZERO:
                self.close(pull.number)
            elif ref == head:
                pull.head_sha, pull.pushed_at = after, self._clock.stamp()
            else:
                pull.base_sha = after
        return self.activity[-1]

    async def copy_folder(self, folder: Path) -> None:
        """Take a git repository's checked-out history, or a plain folder's files. Neither is changed."""
        ref = f"refs/heads/{self.default_branch}"
        if await checked_out(folder):
            await self.git("fetch", "--quiet", "--no-tags", "--update-shallow", str(folder), f"HEAD:{ref}")
            return
        await self.git(f"--git-dir={self.path}", f"--work-tree={folder}", "-C", str(folder), "add", "--all")
        tree = await self.git("write-tree")
        sha = await self.git("commit-tree", tree, "-m", "First commit", **identity("octo-dev"))
        await self.git("update-ref", ref, sha)

    def _next_number(self) -> int:
        return len(self.issues) + len(self.pulls) + 1

    async def _merged_tree(self, pull: Pull) -> str:
        return await self.git("merge-tree", "--write-tree", pull.base_sha, pull.head_sha)
