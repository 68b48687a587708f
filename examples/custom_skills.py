"""Gives the agent a folder of your own skills, and a Python function as a tool."""

import asyncio
import os
from pathlib import Path

from agent import Agent


def list_changes(version: str) -> list[str]:
    """Lists what changed in a version.

    Args:
        version: Such as 2.1.
    """
    return {"2.1": ["Add CSV export", "Fix a crash on empty files", "Rename a test"]}.get(version, [])


async def main() -> None:
    model, skills = os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol"), Path(__file__).parent / "skills"
    async with Agent(model, tools=["read", list_changes], skills=[skills]) as agent:
        async for text in agent.stream_text("Write the release notes for version 2.1."):
            print(text, end="", flush=True)
    print()


asyncio.run(main())
