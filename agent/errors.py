"""The library's errors. Each message names the thing, the cause and the fix."""


class AgentError(Exception):
    """The base of every error that this library raises on purpose."""


class ModelError(AgentError):
    """The model gave no answer, even after the retries that made sense."""


class ContextOverflow(ModelError):
    """The conversation no longer fits the model's context."""


class SandboxError(AgentError):
    """The sandbox could not do what was asked."""


class SandboxLost(SandboxError):
    """The sandbox died or was deleted while it was in use."""


class ToolError(AgentError):
    """A tool call failed in a way that the model can read and correct."""
