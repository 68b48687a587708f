"""A model behind Coder's AI Gateway."""

from collections.abc import Mapping
from typing import Any

from agent.coder.client import Coder, budget_spent, is_about_budget
from agent.coder.gateway import Wire, route
from agent.errors import ModelError, ModelRejected
from agent.models.litellm_model import LiteLLMModel


class GatewayModel(LiteLLMModel):
    """`name` is `MODEL` or `PROVIDER/MODEL`. `api_key` is your own key for that provider, if you bring one.

    Other options are those of `LiteLLMModel`.
    """

    def __init__(
        self,
        name: str,
        *,
        provider: str | None = None,
        wire: Wire | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        coder: Coder | None = None,
        **options: Any,
    ) -> None:
        if "api_base" in options:
            raise ModelRejected("A gateway model's address comes from CODER_URL. Leave out `api_base`.")
        self._coder = coder or Coder()
        self._route = to = route(self._coder, name, provider=provider, wire=wire, api_key=api_key)
        self._given_name = name.strip()
        super().__init__(
            f"{to.wire}/{to.model}",
            api_base=f"{to.url}/v1" if to.wire == "openai" else to.url,  # litellm adds Anthropic's /v1
            api_key=to.key,
            headers={**(headers or {}), **to.headers},
            **options,
        )

    @property
    def name(self) -> str:
        return f"coder/{self._given_name}"

    async def _explain(self, error: ModelError, status: int | None, said: str) -> ModelError:
        """The gateway says 403 for several causes, and a provider's usual advice fits none of them."""
        if not isinstance(error, ModelRejected) or status is None or not 401 <= status <= 404:
            return error
        if is_about_budget(said):
            return budget_spent(said, status)
        if status == 404:
            provider = self._route.url.rpartition("/")[2]
            fix = (
                f"Check the model's name, and that the gateway is on and has a provider {provider!r} "
                f"in the {self._route.wire} format. Name another as coder/PROVIDER/MODEL."
            )
        elif await self._coder.token_is_bad():
            return self._coder.bad_token(status)
        elif self._route.headers:
            fix = "Check your own provider key, and that the deployment lets users bring one (BYOK)."
        else:
            fix = (
                "Ask a Coder administrator to check the gateway's licence, its provider key and your access."
            )
        return ModelRejected(f"Coder's AI Gateway refused {self.name} (HTTP {status}: {said}). {fix}")
