"""Everything that changes GitHub. Each function writes at most once, with a token that its caller minted.

`Uncertain` means that it may have happened. Any other error means that it did not.
"""

from github_ops.writes.check_runs import create_check_run
from github_ops.writes.comments import comment, delete_comment, review
from github_ops.writes.issues import close_issue, create_issue
from github_ops.writes.publishing import open_pull_request, push
from github_ops.writes.pull_requests import (
    add_label,
    add_reviewer,
    edit_pull_request,
    remove_label,
    remove_reviewer,
    set_draft,
)
from github_ops.writes.workflow_runs import rerun_failed_jobs

__all__ = [
    "add_label",
    "add_reviewer",
    "close_issue",
    "comment",
    "create_check_run",
    "create_issue",
    "delete_comment",
    "edit_pull_request",
    "open_pull_request",
    "push",
    "remove_label",
    "remove_reviewer",
    "rerun_failed_jobs",
    "review",
    "set_draft",
]
