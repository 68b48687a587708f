"""The images that people paste into issues and comments.

No token opens a private repository's images. A body's HTML has signed addresses for them, which do.
"""

import re

import httpx
from bs4 import BeautifulSoup

from github_ops.app import GitHubApp
from github_ops.records import Comment, Issue, PullRequest
from github_ops.tokens import Operation

_HAS_IMAGE = re.compile(r"!\[|<img\b", re.IGNORECASE)
_UPLOAD_HOSTS = ("private-user-images.githubusercontent.com", "user-images.githubusercontent.com")
_UPLOAD_PATHS = re.compile(r"/(user-attachments/assets|(storage/)?user/\d+/files)/[\w-]+")


class Images:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app

    async def addresses(
        self, repo: str, subject: Issue | PullRequest, comment: Comment | None = None
    ) -> list[str]:
        """Of the uploads in its body, or in one comment's. Images on other sites are left out."""
        if not _HAS_IMAGE.search((comment or subject).body):
            return []
        operation = Operation.READ_ISSUES if isinstance(subject, Issue) else Operation.READ_PULL_REQUESTS
        token = await self._app.read_token(repo, operation)
        accept = {"Accept": "application/vnd.github.full+json"}
        answer = await token.api.repeatable(
            "GET", f"/repos/{repo}{_path(subject, comment)}", token, headers=accept
        )
        soup = BeautifulSoup(answer.json().get("body_html") or "", "html.parser")
        sources = dict.fromkeys(str(image["src"]) for image in soup.select("img[src]"))
        return [source for source in sources if self._is_upload(source)]

    async def download(self, address: str, max_bytes: int) -> bytes | None:
        """With no token. None if it is larger than `max_bytes`."""
        data = await self._app.api.tail(address, "", max_bytes + 1, max_bytes + 1)
        return data if len(data) <= max_bytes else None

    def _is_upload(self, address: str) -> bool:
        try:
            url, server = httpx.URL(address), httpx.URL(self._app.server_url)
        except httpx.InvalidURL:
            return False
        if url.scheme == "https" and url.netloc.decode() in _UPLOAD_HOSTS:
            return True
        is_ours = url.scheme == server.scheme and url.netloc in (server.netloc, b"media." + server.netloc)
        return is_ours and bool(_UPLOAD_PATHS.fullmatch(url.path))


def _path(subject: Issue | PullRequest, comment: Comment | None) -> str:
    if comment is None:
        return f"/{'issues' if isinstance(subject, Issue) else 'pulls'}/{subject.number}"
    if comment.kind == "review":
        return f"/pulls/{subject.number}/reviews/{comment.id}"
    return f"/{'pulls' if comment.kind == 'line' else 'issues'}/comments/{comment.id}"
