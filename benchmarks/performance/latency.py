"""How long a person waits: for a sign of life, for work to begin, and from a click to the pull request."""

import asyncio
import base64
import os
import subprocess
import sys
import time
from statistics import median, quantiles

import aiohttp

from benchmarks.performance.bench import ROOT, Stopwatch, add_delay, run, timed
from benchmarks.performance.instant_model import InstantModel
from benchmarks.performance.report import Row
from bot.demo.standins.slack import SlackStandin
from tests.world import CHANNEL, FIX, PUBLISH, REPO, REQUESTER

VISIBLE = ("reactions.add", "chat.postMessage").__contains__
POSTED = "chat.postMessage".__eq__


def git_settings(token):
    header = "Authorization: Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header}


async def first_response(bench):
    """The bot is started as in production, with nothing imported beforehand, and its first mention counts."""
    async with bench.world(forked=False) as world, SlackStandin(events=["app_mention"]) as slack:
        slack.add_user(REQUESTER, "Requester")
        slack.add_channel(CHANNEL, "dev")
        command = [sys.executable, "-m", "benchmarks.performance.baselines.bolt"]
        bolt = subprocess.Popen(command, cwd=ROOT, env=os.environ | slack.environment, stdout=-3, stderr=-3)
        try:
            await slack.until(lambda: slack.courier.sockets, "the bare bot")
            await world.until(lambda: "Sayso is ready" in world.log, "the model's library")
            sign, progress, reply = Stopwatch(world.faults), Stopwatch(world.faults), Stopwatch(slack.faults)

            async def sample():
                mention = sign.until(VISIBLE, world.mention("Say hello."))
                posted, (seen, thread) = await progress.until(POSTED, mention)
                answered = await timed(thread.reply())
                await asyncio.sleep(0.2)
                bare, _ = await reply.until(VISIBLE, slack.mention(CHANNEL, REQUESTER, "Hi"))
                return seen, bare, posted, posted + answered

            rounds = [[await sample() for _ in range(bench.size(30, 20))] for _ in range(bench.size(3, 1))]
        finally:
            bolt.terminate()
            bolt.wait()
    ours, bare, posted, answered = ([_p95(s[n] for s in samples) for samples in rounds] for n in range(4))
    first = rounds[0][0]
    note = (
        f"To the reaction. Progress message {median(posted):.0f} ms, answer {median(answered):.0f} ms. "
        f"The first mention after the start: {first[0]:.0f}, {first[2]:.0f} and {first[3]:.0f} ms."
    )
    return [Row("Mention to first visible response, p95", "ms", ours, bare, 5, note)]


def _p95(samples):
    return quantiles(samples, n=20, method="inclusive")[-1]


async def first_model_call(bench):
    """The first mention is left out: it fills the mirror."""
    async with InstantModel(1) as model, bench.world(env=model.env) as world, aiohttp.ClientSession() as http:
        add_delay(world.faults)
        headers = {"Authorization": f"Bearer {world.slack.environment['SLACK_BOT_TOKEN']}"}

        async def one_call():
            async with http.post(f"{world.slack.environment['SLACK_API_URL']}auth.test", headers=headers):
                pass

        ours, bare = [], []
        for _ in range(bench.size(16, 6)):
            model.take()
            began = time.perf_counter()
            await (await world.mention("Run true.")).reply()
            ours.append((model.calls[0][0] - began) * 1000)
            await asyncio.sleep(1)
            bare.append(await timed(one_call()))
    return [Row("Mention to the first model call", "ms", ours[1:], bare[1:], 8)]


async def click_to_pull_request(bench):
    async with bench.world() as world, aiohttp.ClientSession(raise_for_status=True) as http:
        watch, clone = Stopwatch(world.faults), world.folder / "clone"
        add_delay(world.faults)
        token = world.github.app.mint([REPO], {"contents": "write", "pull_requests": "write"}).value
        await run("git", "clone", "-q", f"{world.repo.url}.git", clone, env=git_settings(token))

        async def push_and_open(branch):
            await run("git", "push", "-q", "origin", f"HEAD:{branch}", cwd=clone, env=git_settings(token))
            request = {"head": branch, "base": "main", "title": "Fix"}
            url = f"{world.github.api_url}/repos/{REPO}/pulls"
            async with http.post(url, json=request, headers={"Authorization": f"Bearer {token}"}):
                pass

        ours, bare = [], []
        for number in range(bench.size(16, 6)):
            thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
            card = await thread.card()
            await asyncio.sleep(0.5)
            opens = lambda route: route.startswith("POST") and route.endswith("pulls")  # noqa: E731
            ours.append((await watch.until(opens, thread.click(card, "approve")))[0])
            await thread.reply()
            await asyncio.sleep(0.5)
            change = f"git reset -q --hard origin/main && echo {number} >>calc.py"
            await run(
                "sh",
                "-c",
                f"{change} && git -c user.name=x -c user.email=x@example.com commit -qam x",
                cwd=clone,
            )
            bare.append(await timed(push_and_open(f"bare-{number}")))
    return [Row("Click to pull request opened", "ms", ours, bare, 2.5)]
