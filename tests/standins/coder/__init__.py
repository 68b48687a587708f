"""A strict Coder deployment on loopback: workspaces with real terminals, chats and the AI Gateway."""

from tests.standins.coder.chats import Step
from tests.standins.coder.server import CoderStandin
from tests.standins.coder.workspaces import Template

__all__ = ["CoderStandin", "Step", "Template"]
