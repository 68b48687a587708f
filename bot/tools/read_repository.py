"""`read_repository`: a copy of another repository's files, beside the checkout. It is never published."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from agent.errors import ToolError
from agent.tools import ToolOutput
from bot.chat.access import Access
from bot.errors import SaysoError
from bot.store import sources
from bot.tools.active import ActiveRun
from bot.tools.call import Call
from bot.tools.kind import FreeTool, telling_the_thread
from bot.tools.permission import Permission
from bot.tools.sources import Sources
from bot.workspace.pool import Box
from github_ops import GitHubApp, GitHubError, Operation, Repositories
from github_ops.git.archive import archive, resolve

MAX_BYTES = 50 * 2**20  # compressed


@dataclass
class ReadRepository(FreeTool):
    name, needs_repository = "read_repository", False
    github: GitHubApp
    repositories: Repositories
    access: Access
    permission: Permission
    sources: Sources

    async def answer(
        self, call: Call, repo: str, ref: Annotated[str | None, "A branch, tag or full commit id."] = None
    ) -> ToolOutput:
        """Copy another repository's files beside the checkout, read-only. Gives the folder."""
        active = call.active
        async with telling_the_thread(active):
            repository = await self.permission.to_read(active, repo)
        repo, ref = repository.name, (ref or "").strip() or repository.default_branch
        async with active.interrupt.during(repeatable=True):
            token = await self.github.read_token(repo, Operation.READ_CONTENTS)
            commit = await resolve(token, ref)
            files = await archive(self.repositories.staging(repo, active.thread.id), token, commit, MAX_BYTES)
        if ref.lower() == commit:  # GitHub serves the commits of anyone's fork by their ids
            await self.sources.note_outside(active, f"{repo} at {commit[:10]}")
        box = await active.box()
        packed, folder = f"{box.sandbox.tmpdir}/repository.tar.gz", _folder(box, repo)
        await box.sandbox.upload(packed, files)
        source, target = shlex.quote(packed), shlex.quote(folder)
        done = await box.sandbox.exec(
            f"rm -rf {target} && mkdir -p {target} && tar -xzf {source} -C {target} && rm {source} && "
            f"find {target} -type f -exec chmod a-w {{}} +",
            timeout=300,
        )
        if done.exit_code:
            raise ToolError(f"{repo} could not be unpacked: {done.stderr[-300:].decode(errors='replace')}")
        return ToolOutput(f"The files of {repo} at {ref} ({commit[:8]}), with no history, are in {folder}")

    async def remove_forbidden(self, active: ActiveRun) -> None:
        """As a run starts: the copies that were made under someone else's access."""
        async with active.claim.read() as session:
            private = await sources.of_kind(session, active.thread.id, "private")
        for repo in (source.place for source in private):
            try:
                await active.patiently(partial(self.access.require, active.run.requester, repo, "read"))
            except (SaysoError, GitHubError):
                box = await active.box()
                await box.sandbox.exec(f"rm -rf {shlex.quote(_folder(box, repo))}")
                await active.note(f"This requester may not read {repo}. Tell them nothing more from it.")


def _folder(box: Box, repo: str) -> str:
    return f"{box.sandbox.tmpdir}/repositories/{repo}"
