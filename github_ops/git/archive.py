"""A commit's files as an archive, with no history."""

import re

from github_ops.errors import NotFound, TooLarge
from github_ops.git import remote
from github_ops.git.command import Git, make_bare
from github_ops.git.staging import Staging
from github_ops.names import check_branch
from github_ops.tokens import Token


async def resolve(token: Token, ref: str) -> str:
    """The object that a branch, a tag or a full commit id names."""
    if re.fullmatch(r"[0-9a-fA-F]{40}", ref):
        return ref.lower()
    for kind in ("heads", "tags"):
        name = f"refs/{kind}/{check_branch(ref)}"
        if found := (await remote.refs(token, f"--{kind}", name)).get(name):
            return found
    raise NotFound(f"{token.repo} has no branch or tag named `{ref}`.")


async def archive(staging: Staging, token: Token, commit: str, max_bytes: int) -> bytes:
    """A .tar.gz of every file, even those that the repository's attributes leave out of releases."""
    await staging.open()
    await staging.mirror.fetch(token, commit)
    async with staging.scratch() as folder:
        make_bare(folder)
        (folder / "info").mkdir(exist_ok=True)
        (folder / "info/attributes").write_text("* -export-ignore -export-subst\n")
        objects = {"GIT_OBJECT_DIRECTORY": str(staging.mirror.objects)}
        try:
            done = await Git(folder).run(
                "archive", "--format=tar.gz", commit, env=objects, max_output=max_bytes
            )
        except TooLarge:
            raise TooLarge(
                f"{token.repo} is over {max_bytes >> 20} MB even compressed, which is the limit."
            ) from None
    return done.stdout
