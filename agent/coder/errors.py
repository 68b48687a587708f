"""What can go wrong with Coder. Each message names the thing, the cause and the fix."""

from agent.errors import AgentError, ModelRejected, SandboxError


class CoderError(AgentError):
    """Coder refused a request or could not be reached. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class NotConfigured(CoderError):
    """The deployment's address or the token is missing or malformed."""


class Unreachable(CoderError):
    """No answer, or one that says to try later."""


class BadToken(CoderError, ModelRejected, SandboxError):
    """The token is wrong or has expired. One token serves models and sandboxes, so it fails as both."""


class BudgetSpent(CoderError, ModelRejected):
    """The user's AI budget is used up."""


class WorkspaceError(CoderError, SandboxError):
    """A workspace could not be found, made, started, stopped or deleted."""


class UnknownTemplate(WorkspaceError):
    """The user can see no template of that name."""


class BuildFailed(WorkspaceError):
    """A workspace's build or its start-up script failed."""


class WorkspaceTimeout(WorkspaceError):
    """A workspace did not reach the wanted state in time."""


class ChatError(CoderError):
    """A chat could not take a message, or its turn ended in an error."""
