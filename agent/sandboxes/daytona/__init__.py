"""Sandboxes in Daytona's cloud."""

from agent.sandboxes.daytona.sandbox import DaytonaSandbox

__all__ = ["DaytonaSandbox"]
