"""What the tests of `CoderAgent` share."""

import asyncio

from pydantic import BaseModel

from tests.standins.coder import Step


class Count(BaseModel):
    files: int


def notifying(*teams):
    return Step(calls=[("notify", {"team": team}) for team in teams])


async def hang(chat):
    await asyncio.Event().wait()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
