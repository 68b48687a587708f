"""Turns a CSV into report.xlsx, with live formulas, using the built-in xlsx skill."""

import asyncio
import os
from pathlib import Path

from agent import Agent


async def main() -> None:
    async with Agent(os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol"), skills=["xlsx"]) as agent:
        await agent.upload_files({"sales.csv": Path(__file__).parent / "data/sales.csv"})
        result = await agent.generate("Make report.xlsx from sales.csv, with revenue by region and in total.")
        Path("report.xlsx").write_bytes(await agent.download_file("report.xlsx"))
    print(result.text)


asyncio.run(main())
