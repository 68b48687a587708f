"""Shows the model's words and tool calls as they happen."""

import asyncio
import os

from agent import Agent, Done, TextDelta, ToolFinished, ToolStarted


async def main() -> None:
    async with Agent(os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol"), tools=["bash"]) as agent:
        async for event in agent.stream("Which operating system is this sandbox?"):
            match event:
                case TextDelta(text):
                    print(text, end="", flush=True)
                case ToolStarted(call):
                    print(f"\n> {call.name} {call.arguments}")
                case ToolFinished(_, output):
                    print(output.text)
                case Done(result):
                    print(f"\n[{result.status}, {result.usage.output_tokens} tokens written]")


asyncio.run(main())
