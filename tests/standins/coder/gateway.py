"""The AI Gateway: checks the caller, swaps the key, and passes the request to a loopback model."""

import secrets

import aiohttp
from aiohttp import web

from tests.standins.coder.replies import refusal

GOVERNANCE = "X-Coder-AI-Governance-Token"
ROUTES = {
    "openai": {"v1/chat/completions", "v1/responses", "v1/models"},
    "anthropic": {"v1/messages", "v1/messages/count_tokens", "v1/models"},
}


class Gateway:
    def __init__(self, token):
        self.token = token
        self.upstream = None  # the model's address, without /v1
        self.central_key = secrets.token_hex(12)
        self.providers = {"openai": "openai", "anthropic": "anthropic"}  # name -> wire format
        self.allow_own_keys = True
        self.budget_spent = False
        self.passed = []  # (provider, route, the key that the model was sent)

    def routes(self):
        return [web.route("*", "/api/v2/{root:ai-gateway|aibridge}/{provider}/{route:.*}", self._pass)]

    def _upstream_key(self, headers):
        key = headers.get("Authorization", "").removeprefix("Bearer ") or headers.get("x-api-key")
        if GOVERNANCE in headers and not self.allow_own_keys:
            raise refusal(403, "Bring Your Own Key (BYOK) mode is not enabled.")
        if not (token := headers.get(GOVERNANCE) or key):
            raise web.HTTPBadRequest(text="no authentication key provided")
        if token != self.token:
            raise web.HTTPForbidden(text="unauthorized")
        if self.budget_spent:
            raise web.HTTPForbidden(text="AI budget of US$10.00 exceeded")
        return key if GOVERNANCE in headers else self.central_key

    async def _pass(self, request):
        key = self._upstream_key(request.headers)
        provider, route = request.match_info["provider"], request.match_info["route"]
        if route not in ROUTES.get(self.providers.get(provider), ()):
            raise web.HTTPNotFound(text=f"route not supported: {request.method} /{provider}/{route}")
        self.passed.append((provider, route, key))
        headers = {
            name: value
            for name, value in request.headers.items()
            if name.lower().startswith(("anthropic-", "content-type"))
        }
        if self.providers[provider] == "anthropic":
            headers["x-api-key"] = key
        else:
            headers["Authorization"] = f"Bearer {key}"
        url, body = f"{self.upstream}/{route}", await request.read()
        async with aiohttp.request(request.method, url, data=body, headers=headers) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for piece in answer.content.iter_any():
                await response.write(piece)
        return response
