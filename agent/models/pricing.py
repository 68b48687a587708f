"""What a reply cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent.messages import Usage
from agent.models.catalog import Profile


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Without `cached_input`, cached tokens cost as much as any input."""

    input: float
    output: float
    cached_input: float | None = None

    @classmethod
    def of(cls, given: "Price | Sequence[float] | Mapping[str, float]") -> "Price":
        try:
            price = (
                given
                if isinstance(given, Price)
                else cls(**given)
                if isinstance(given, Mapping)
                else cls(*given)
            )
            if all(0 <= rate < math.inf for rate in (price.input, price.output, price.cached_input or 0)):
                return price
        except TypeError:
            pass
        raise ValueError("`price` is dollars per million input and output tokens, such as (1.25, 10).")

    def cost(self, usage: Usage) -> float:
        cached = 0 if self.cached_input is None else min(usage.cache_read_tokens, usage.input_tokens)
        fresh = (usage.input_tokens - cached) * self.input
        return (fresh + cached * (self.cached_input or 0) + usage.output_tokens * self.output) / 1e6


def listed_cost(litellm: Any, profile: Profile, usage: Usage) -> float | None:
    """By litellm's price list."""
    if not profile.priced:
        return None
    try:
        parts = litellm.cost_per_token(
            model=profile.base_model,
            custom_llm_provider=profile.base_provider,
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
        )
    except Exception:  # a gap in the price list must not lose the reply
        return None
    return float(sum(parts))


def listed_price(litellm: Any, profile: Profile) -> Price | None:
    """The rates for a short prompt."""
    samples = Usage(1000, 0), Usage(0, 1000), Usage(1000, 0, cache_read_tokens=1000)
    costs = [cost for usage in samples if (cost := listed_cost(litellm, profile, usage)) is not None]
    return Price(*(round(cost * 1000, 6) for cost in costs)) if len(costs) == len(samples) else None
