"""The model's check: one real call, which must come back as a call of a tool."""

from agent.errors import AgentError
from agent.messages import UserMessage
from agent.models import resolve_model
from agent.tools.base import ToolSpec
from bot.config import Policy, Settings
from bot.setup.checks import Check

_TOOL = ToolSpec(
    "report_ready",
    "Reports that you can call tools.",
    {"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]},
)


async def check_model(settings: Settings, policy: Policy) -> list[Check]:
    options = policy.agent.model_dump(include={"reasoning_effort", "context_window"}, exclude_none=True)
    try:
        model = resolve_model(settings.model, max_retries=1, max_retry_wait=5, timeout=90, **options)
        reply = await model.reply([UserMessage(f"Call the {_TOOL.name} tool now.")], tools=[_TOOL])
    except AgentError as error:
        return [Check.from_error("model", error, "Check SAYSO_MODEL and the provider's key.")]
    if not any(call.name == _TOOL.name for call in reply.tool_calls):
        detail = f"{settings.model} answered, but did not call the tool that it was asked to."
        return [Check("model", "failed", detail, "Set SAYSO_MODEL to a model that supports tool calls.")]
    if reply.usage.cost_usd is None:
        detail = f"{settings.model} calls tools, but has no known price, so cost caps do not apply."
        return [Check("model", "warning", detail, "Rely on max_steps, and on a budget at the provider.")]
    return [Check("model", "ok", f"{settings.model} answered with a tool call.")]
