"""A scripted model on loopback, behind each vendor's wire format and rules. `server.py` lists the addresses.

```python
script = in_order(call("bash", command="ls"), Fault(429, retry_after=1), "Done.")
async with ModelStandin(script) as standin:
    model = LiteLLMModel("openai/gpt-6.1-sol", api_base=f"{standin.url}/v1", api_key=standin.api_key)
    model = LiteLLMModel("anthropic/claude-sonnet-5-5", api_base=standin.url, api_key=standin.api_key)
```
"""

from bot.demo.standins.model.script import (
    Answer,
    Call,
    CutStream,
    Fault,
    ModelRequest,
    Reply,
    Script,
    Seen,
    call,
    in_order,
)
from bot.demo.standins.model.server import ModelStandin

__all__ = [
    "Answer",
    "Call",
    "CutStream",
    "Fault",
    "ModelRequest",
    "ModelStandin",
    "Reply",
    "Script",
    "Seen",
    "call",
    "in_order",
]
