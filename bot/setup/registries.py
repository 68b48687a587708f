"""Checks that each private registry can be reached, and takes its credential."""

import asyncio

import aiohttp

from agent.proxies import EnvironmentProxy, diagnose
from agent.sandboxes import Registry
from bot.config import Policy, servers
from bot.errors import ConfigError
from bot.setup.checks import Check

TIMEOUT = aiohttp.ClientTimeout(total=20)


async def check_registries(policy: Policy) -> list[Check]:
    return await asyncio.gather(*(_check(name, each) for name, each in policy.registries.items()))


async def _check(key: str, settings: servers.Registry) -> Check:
    name, fix = f"registry {key}", f"Correct [registries.{key}]."
    try:
        registry = Registry(**settings.resolved().model_dump())
    except ConfigError as error:
        return Check.from_error(name, error, fix)
    headers = {"Authorization": registry.authorization} if registry.authorization else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT, middlewares=[EnvironmentProxy()]) as http,
            http.head(f"{registry.url}/", headers=headers, allow_redirects=False) as answer,
        ):
            status = answer.status
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return Check(name, "failed", f"{registry.url} cannot be reached.", diagnose(error) or fix)
    if status == 401:
        return Check(name, "failed", f"{registry.url} refuses its credential.", fix)
    if status == 403 or status >= 500:  # some forbid only the listing of all packages
        return Check(name, "warning", f"{registry.url} answers {status}.", "Check its credential's rights.")
    return Check(name, "ok", f"{registry.url} answers, and does not refuse its credential.")
