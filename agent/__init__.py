"""Give any model coding tools in a sandbox. See docs/library.md."""

from agent.base import Done
from agent.errors import AgentError, ModelError, SandboxError, ToolError
from agent.events import Event, Replied, Retrying, TextDelta, ThinkingDelta, ToolFinished, ToolStarted
from agent.local import Agent
from agent.loop import Allow, Decision, Pause, Refuse, Request
from agent.messages import (
    AssistantMessage,
    Image,
    Message,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    dump_message,
    load_message,
)
from agent.models import FallbackModel, LiteLLMModel
from agent.result import Result, Step
from agent.tools import function_tool
from agent.tools.mcp import MCPServer

__all__ = [
    "Agent",
    "AgentError",
    "Allow",
    "AssistantMessage",
    "Decision",
    "Done",
    "Event",
    "FallbackModel",
    "Image",
    "LiteLLMModel",
    "MCPServer",
    "Message",
    "ModelError",
    "Pause",
    "Refuse",
    "Replied",
    "Request",
    "Result",
    "Retrying",
    "SandboxError",
    "Step",
    "TextDelta",
    "ThinkingDelta",
    "ToolCall",
    "ToolError",
    "ToolFinished",
    "ToolResult",
    "ToolStarted",
    "Usage",
    "UserMessage",
    "dump_message",
    "function_tool",
    "load_message",
]
