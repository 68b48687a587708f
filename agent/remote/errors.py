"""What can go wrong with an agent whose loop runs elsewhere."""

from agent.errors import AgentError


class TurnTimeout(AgentError):
    """The turn outlasted its `timeout`, and was told to stop."""


class CliError(AgentError):
    """A CLI agent could not be started, failed, or ended in the middle of a turn."""
