"""A loop of `litellm.acompletion` and nothing else, for as many steps as the argument says."""

import asyncio
import os
import sys

import litellm

BASH = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": {}}}}


async def main(steps):
    messages = [{"role": "user", "content": "Run true."}]
    for step in range(steps):
        stream = await litellm.acompletion(os.environ["SAYSO_MODEL"], messages, tools=[BASH], stream=True)
        async for _ in stream:
            pass
        function = {"name": "bash", "arguments": '{"command": "true"}'}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "(no output)"},
        ]


asyncio.run(main(int(sys.argv[1])))
