"""A loopback stand-in for Daytona, for the real SDK. Its sandboxes are real bubblewrap sandboxes.

async with DaytonaStandIn() as daytona:
    sandbox = DaytonaSandbox(**daytona.options)  # or put daytona.env in a process's environment
"""

from tests.standins.daytona.server import Call, DaytonaStandIn

__all__ = ["Call", "DaytonaStandIn"]
