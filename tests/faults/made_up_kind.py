"""A kind of mutation that Sayso does not have, whole in one file: a tag on the base's head."""

from dataclasses import dataclass, field

from bot.chat.cards import Question
from bot.receipts.github_record import Write
from bot.tools.call import Proposal
from bot.tools.kind import GitHubKind
from bot.tools.registry import TOOLS
from github_ops import GitHubApp, Operation, Reads
from policies.actions import BaseAction

PREFIX = "refs/tags/bookmark/"


@dataclass(frozen=True)
class Bookmark(BaseAction):
    repo: str
    ref: str
    sha: str
    kind: str = field(default="bookmark", kw_only=True)
    noun, summary = "bookmark", "Bookmark {sha:.7} as {ref}"


@dataclass
class MakeBookmark(GitHubKind):
    name, action_type, operation = "bookmark", Bookmark, Operation.PUSH
    github: GitHubApp
    reads: Reads

    async def propose(self, call, label: str):
        """Ask to bookmark the base."""
        repo = call.active.thread.repo
        action = Bookmark(repo, PREFIX + label, await self.reads.branch_head(repo, "main"))
        return Proposal((action,), Question("bookmark", "Make this bookmark?", f"bookmark {label}"))

    async def apply(self, action, token, receipt):
        await token.api.write(f"/repos/{action.repo}/git/refs", token, {"ref": action.ref, "sha": action.sha})
        return {"ref": action.ref}

    async def find(self, action, receipt):
        return {"ref": action.ref} if action.ref in await bookmarks(self.github, action.repo) else None

    def report(self, action, evidence):
        return f"Made {action.ref}."

    @staticmethod
    async def writes(period):
        def write(ref):
            return Write(None, ref, {"ref": ref}, "ref", lambda receipt: receipt.action["ref"] == ref)

        return [write(ref) for ref in await bookmarks(period.github, period.repo)]


async def bookmarks(github, repo):
    token = await github.read_token(repo, Operation.READ_CONTENTS)
    return [each["ref"] for each in await token.get(f"/git/matching-refs/{PREFIX.removeprefix('refs/')}")]


def register():
    TOOLS.append(MakeBookmark)
