"""A Coder deployment: its address and token, its workspaces, and what can go wrong."""

from agent.coder.client import Coder
from agent.coder.errors import (
    BadToken,
    BudgetSpent,
    BuildFailed,
    ChatError,
    CoderError,
    NotConfigured,
    UnknownTemplate,
    Unreachable,
    WorkspaceError,
    WorkspaceTimeout,
)
from agent.coder.workspace import Workspace

__all__ = [
    "BadToken",
    "BudgetSpent",
    "BuildFailed",
    "ChatError",
    "Coder",
    "CoderError",
    "NotConfigured",
    "UnknownTemplate",
    "Unreachable",
    "Workspace",
    "WorkspaceError",
    "WorkspaceTimeout",
]
