"""Uploads a file and gets a typed, validated answer about it: `python analyse.py [FILE]`."""

import asyncio
import os
import sys
from pathlib import Path

from pydantic import BaseModel, Field

from agent import Agent


class Analysis(BaseModel):
    rows: int = Field(ge=0, description="Rows of data, without the header.")
    findings: list[str] = Field(min_length=1)


async def main(file: Path) -> None:
    async with Agent(os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol"), tools=["read", "python"]) as agent:
        await agent.upload_files({file.name: file})
        result = await agent.generate(f"Analyse {file.name}. What stands out?", output=Analysis)
    if result.output is None:
        sys.exit(result.reason)
    print(f"{result.output.rows} rows", *result.output.findings, sep="\n- ")


asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "data/sales.csv"))
