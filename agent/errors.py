"""The library's errors. Each message names the thing, the cause and the fix."""


class AgentError(Exception):
    """The base of every error that this library raises on purpose."""


class ModelError(AgentError):
    """The model gave no answer, even after the retries that made sense."""


class ModelRejected(ModelError):
    """The name, the credentials or the request is wrong. Trying again unchanged will not help."""


class ImageRejected(ModelRejected):
    """The provider refused an image in the conversation. The same request may work without it."""


class ModelUnavailable(ModelError):
    """The provider is down, overloaded or rate limiting. The same request may work later."""

    retry_after: float | None = None  # seconds, if the provider said
    is_outage = True  # False if replies came, but broken or endless: each further try would be billed


class ContextOverflow(ModelError):
    """The conversation no longer fits the model's context."""


class SandboxError(AgentError):
    """The sandbox could not do what was asked."""


class SandboxLost(SandboxError):
    """The sandbox died or was deleted while it was in use."""


class ToolError(AgentError):
    """A tool call failed in a way that the model can read and correct."""


class OutputError(AgentError):
    """The model never gave an answer of the shape that was asked for."""


class SkillError(AgentError):
    """A skill could not be found or read."""


class MCPError(AgentError):
    """An MCP server could not be started or reached."""
