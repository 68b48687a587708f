"""The models' checks: a real exchange of a tool call, its result and an answer; the price; any shutdown."""

from datetime import UTC, datetime, timedelta

from agent.errors import AgentError
from agent.messages import AssistantMessage, Message, ToolResult, UserMessage
from agent.models import LiteLLMModel
from agent.models.suggested import ANTHROPIC_MODEL, OPENAI_MODEL
from agent.tools.base import ToolSpec
from bot.config import Policy, Settings
from bot.config.models import fallback_model, first_model
from bot.setup.checks import Check

SHUTDOWN_NOTICE = timedelta(days=90)
_IMPATIENT = {"max_retries": 1, "max_retry_wait": 5, "deadline": 180}
_TOOL = ToolSpec(
    "report_ready",
    "Reports that you can call tools.",
    {"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]},
)


async def check_model(settings: Settings, policy: Policy) -> list[Check]:
    try:
        checks = await _check("model", "SAYSO_MODEL", first_model(settings, policy, **_IMPATIENT))
    except AgentError as error:
        checks = [Check.from_error("model", error, "Check SAYSO_MODEL.")]
    try:
        if fallback := fallback_model(policy, **_IMPATIENT):
            checks += await _check("fallback model", "agent.fallback_model", fallback)
    except AgentError as error:
        checks.append(Check.from_error("fallback model", error, "Check agent.fallback_model."))
    return checks


async def _check(name: str, setting: str, model: LiteLLMModel) -> list[Check]:
    try:
        checks = [await _exchange(name, setting, model)]
    except AgentError as error:
        checks = [Check.from_error(name, error, f"Check {setting} and the provider's key.")]
    today = datetime.now(UTC).date()
    if (shutdown := model.shutdown_date) and shutdown <= today + SHUTDOWN_NOTICE:
        detail = (
            f"{model.name} {'reached' if shutdown <= today else 'reaches'} its shutdown date on {shutdown}."
        )
        fix = f"Set {setting} to a current model, such as {OPENAI_MODEL} or {ANTHROPIC_MODEL}."
        checks.append(Check(f"{name} shutdown", "warning", detail, fix))
    if model.name.startswith("ollama/"):
        detail = "Only litellm's ollama_chat/ prefix has native tool calls, so that one is used."
        checks.append(
            Check(f"{name} name", "warning", detail, f"Set {setting} to ollama_chat/{model.name[7:]}.")
        )
    return checks


async def _exchange(name: str, setting: str, model: LiteLLMModel) -> Check:
    """Many providers take the first request and refuse the second, which sends their own reply back."""
    fix = f"Set {setting} to a model that supports tool calls."
    messages: list[Message] = [
        UserMessage(f"Call the {_TOOL.name} tool now, once. Then say what it returned.")
    ]
    reply = await model.reply(messages, tools=[_TOOL])
    if not any(call.name == _TOOL.name for call in reply.tool_calls):
        return Check(
            name, "failed", f"{model.name} answered, but did not call the tool that it was asked to.", fix
        )
    messages += [reply, *(ToolResult(call.id, "Received.") for call in reply.tool_calls)]
    answer = await model.reply(messages, tools=[_TOOL])
    if answer.refused or not answer.text.strip():
        return Check(name, "failed", f"{model.name} called the tool, but gave no answer to its result.", fix)
    detail = f"{model.name} called a tool and answered its result. {_price(model, answer)}"
    detail += f" Its shutdown date is {model.shutdown_date}." if model.shutdown_date else ""
    if answer.usage.cost_usd is None:
        fix = (
            "Set base_model or price under [agent]." if name == "model" else "Choose one that litellm prices."
        )
        return Check(name, "warning", detail, fix)
    return Check(name, "ok", detail)


def _price(model: LiteLLMModel, reply: AssistantMessage) -> str:
    if price := model.price:
        cached = "" if price.cached_input is None else f" (${price.cached_input:g} cached)"
        return f"Its price is ${price.input:g} in{cached} and ${price.output:g} out, for a million tokens."
    if reply.usage.cost_usd is None:
        return "It has no known price, so cost caps do not apply."
    return f"Its provider reports the price of each reply: ${reply.usage.cost_usd:.6f} for this one."
