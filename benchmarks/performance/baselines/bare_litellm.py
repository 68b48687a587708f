"""A loop of `litellm.acompletion` and nothing else, for as many steps as the argument says.

It skips litellm's logging as Sayso does, or Sayso would be credited with a cost that it does not pay.
"""

import asyncio
import os
import sys

import litellm

from agent.models.unlogged import UnloggedCall, provider_chunks

BASH = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": {}}}}


async def main(steps):
    messages = [{"role": "user", "content": "Run true."}]
    request = {"model": os.environ["SAYSO_MODEL"], "messages": messages, "tools": [BASH], "stream": True}
    request["stream_options"] = {"include_usage": True}
    for step in range(steps):
        stream = await litellm.acompletion(**request, litellm_logging_obj=UnloggedCall(request))
        async for _ in provider_chunks(stream):
            pass
        function = {"name": "bash", "arguments": '{"command": "true"}'}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "(no output)"},
        ]


asyncio.run(main(int(sys.argv[1])))
