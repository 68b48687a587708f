"""Models: the protocol, and every provider that litellm knows."""

from typing import Any

from agent.models.base import Model
from agent.models.fallback import FallbackModel
from agent.models.litellm_model import LiteLLMModel
from agent.models.pricing import Price
from agent.models.suggested import OPENAI_MODEL

__all__ = ["FallbackModel", "LiteLLMModel", "Model", "Price", "model_named", "resolve_model"]


def resolve_model(model: str | Model, **options: Any) -> Model:
    """A model for a litellm name, or for `coder/NAME` on Coder's AI Gateway. A `Model` is passed through."""
    if not isinstance(model, str):
        if lacking := [
            member for member in ("reply", "warm", "name", "context_window") if not hasattr(model, member)
        ]:
            raise TypeError(
                f"The model must be a name such as {OPENAI_MODEL!r}, or a Model. {model!r} lacks "
                f"{', '.join(lacking)}."
            )
        if options:
            raise TypeError(f"Options ({', '.join(options)}) go with a model's name, not with a ready Model.")
        return model
    return model_named(model, **options)


def model_named(name: str, **options: Any) -> LiteLLMModel:
    prefix, _, rest = name.strip().partition("/")
    if prefix == "coder":
        from agent.models.coder import GatewayModel  # aiohttp is slow to import

        return GatewayModel(rest, **options)
    return LiteLLMModel(name, **options)
