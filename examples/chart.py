"""Draws chart.png with matplotlib, in a sandbox that has no network."""

import asyncio
import os
from pathlib import Path

from agent import Agent


async def main() -> None:
    async with Agent(os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol"), tools=["python"]) as agent:
        await agent.upload_files({"sales.csv": Path(__file__).parent / "data/sales.csv"})
        result = await agent.generate("Plot units by month from sales.csv, a line per region, to chart.png.")
        Path("chart.png").write_bytes(await agent.download_file("chart.png"))
    print(result.text)


asyncio.run(main())
