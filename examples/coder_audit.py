"""One Coder token, three parts: a workspace, a Coder Agent with one tool of ours, and the AI Gateway.

Set CODER_URL and CODER_SESSION_TOKEN, and give the name of a template that checks out a Python project.
"""

import asyncio
import os
import sys
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from agent import Agent
from agent.coder import Workspace
from agent.remote import CoderAgent

# A sample of what only this process can see, such as a security team's own list.
RETIRED = {"pycrypto": "Unmaintained. Use cryptography.", "nose": "Unmaintained. Use pytest."}


def check_package(name: str) -> str:
    """What our security team says about a Python package."""
    return RETIRED.get(name.strip().lower(), "No objection.")


class Finding(BaseModel):
    package: str
    advice: str


class Audit(BaseModel):
    verdict: Literal["pass", "fail"]
    findings: list[Finding]


async def main(template: str) -> None:
    workspace = Workspace("dependency-audit", template=template, ttl=timedelta(hours=1), on_progress=print)
    auditor = CoderAgent(workspace=workspace, tools=[check_package])
    try:
        await workspace.ensure()
        report = await auditor.generate("List the project's dependencies, check each one, and report.")
        await auditor.archive()
    finally:
        await workspace.delete()  # does nothing if the workspace was there before

    async with Agent(os.environ.get("SAYSO_MODEL", "coder/claude-sonnet-5-5"), tools=[]) as clerk:
        audit = await clerk.generate(f"Turn this report into an audit:\n\n{report.text}", output=Audit)
    print(repr(audit.output))


if len(sys.argv) != 2:
    sys.exit("Usage: python examples/coder_audit.py TEMPLATE")
asyncio.run(main(sys.argv[1]))
