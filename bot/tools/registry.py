"""Sayso's own tools. One that is a dataclass is given the collaborators that its fields name by type."""

from bot.receipts.github_record import Audited
from bot.tools.ask import Ask
from bot.tools.attach import Attach
from bot.tools.checkout import CheckOut
from bot.tools.comment import DeleteComment, PostComment
from bot.tools.create_issue import CloseIssue, CreateIssue
from bot.tools.edit_pull_request import EditPullRequest
from bot.tools.feedback import CiLogs, PrFeedback
from bot.tools.fetch_url import FetchUrl
from bot.tools.kind import Tool
from bot.tools.network import RequestNetwork
from bot.tools.prepare import Prepare
from bot.tools.processes import Processes, Restart
from bot.tools.publish import Publish
from bot.tools.read_issue import ReadIssue
from bot.tools.read_repository import ReadRepository
from bot.tools.rerun_checks import RerunChecks
from bot.tools.restore import Restore
from bot.tools.review import PostReview
from bot.tools.share import ShareThread
from bot.tools.sync import Sync

TOOLS: list[type[Tool]] = [
    RequestNetwork,
    Prepare,
    Processes,
    Restart,
    Attach,
    Ask,
    ShareThread,
    Publish,
    Sync,
    PrFeedback,
    CiLogs,
    PostComment,
    ReadIssue,
    CheckOut,
    ReadRepository,
    FetchUrl,
    PostReview,
    EditPullRequest,
    CreateIssue,
    RerunChecks,
    DeleteComment,
    CloseIssue,
    Restore,
]


def audited() -> list[Audited]:
    """The kinds of write that `sayso audit reconcile` compares with GitHub."""
    return [kind for tool in TOOLS for kind in tool.audited()]
