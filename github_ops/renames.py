"""Finding a repository that has been renamed or transferred. GitHub mints no token for an old name."""

from contextlib import suppress

from github_ops.api import Rejected
from github_ops.app import GitHubApp
from github_ops.errors import NotFound, NotInstalled


async def name_of(app: GitHubApp, repo_id: int) -> str | None:
    """The present name of the repository with this id. None if the App is not installed on it."""
    for installation in await app.installations():
        with suppress(NotFound, Rejected):
            async with app.metadata_token(installation, repository_ids=[repo_id]) as token:
                async for repository in app.api.pages("/installation/repositories", token, "repositories"):
                    if repository["id"] == repo_id:
                        return str(repository["full_name"])
    return None


async def led_to_by(app: GitHubApp, name: str) -> str:
    """Where GitHub redirects a name, or the name itself. Raises `NotInstalled` if it leads nowhere.

    With no id to scope it by, the token spans the installation. It can read only metadata.
    """
    async with app.metadata_token(await app.installation(name)) as token:
        try:
            return str((await app.api.get(f"/repos/{name}", token))["full_name"])
        except NotFound:
            raise NotInstalled(name) from None
