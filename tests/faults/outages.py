"""A whole service is down for a while, and people go on asking, approving and stopping."""

import asyncio

from tests.world import NO_REPO_CHANNEL, call

SERVICES = ("slack", "github", "model")
FOREVER = "sleep 100000"


async def outage(campaign, service, seconds):
    """Three jobs meet it: one under way, one approved during it, and one asked for during it.

    The judge has the last word on those. Returns what went wrong with a Stop that was pressed during it.
    """
    world, jobs = campaign.world, campaign.jobs
    approved = await jobs.start(approving=False)
    stopped = await _start_endless_command(campaign)
    name = jobs.next_name()
    midway = world.faults.hold("model", when=lambda step: step.job == name, skip=1)
    await jobs.start(name)
    await campaign.until(lambda: midway.struck and approved.thread.cards)

    down = world.faults.fail("*", 503, times=None, when=lambda step: step.service == service)
    midway.release()
    approved.approving = True
    await jobs.start()
    await stopped.click(stopped.posts("progress")[0], "stop")
    await campaign.until(lambda: down.struck)
    await asyncio.sleep(seconds)
    down.release()

    await campaign.finish()
    await campaign.until(lambda: stopped.replies)
    campaign.counts.update({f"outages of {service}": 1, "calls refused in outages": len(down.struck)})
    problems = [] if down.struck else ["no call met it"]
    if "Stopped" not in stopped.text or any("stop" in message.buttons for message in stopped.messages):
        problems.append(f"Stop was lost: {stopped.text}")
    return [f"{seconds:g} s without {service}: {problem}" for problem in problems]


async def _start_endless_command(campaign):
    world, script, asked = campaign.world, campaign.world.model.script, []

    def play(request):
        if not any("wait for ever" in message.text for message in request.messages):
            return script(request)
        asked.append(request)
        world.model.script = script
        return call("bash", command=FOREVER, timeout=3600)

    world.model.script = play
    thread = await world.mention("wait for ever", channel=NO_REPO_CHANNEL)
    await campaign.until(lambda: asked and thread.posts("progress"))
    return thread
