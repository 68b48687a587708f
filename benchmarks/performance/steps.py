"""What one step costs: an instant model, and `true`."""

from statistics import mean, median

from agent import Agent, LiteLLMModel
from benchmarks.performance.bench import baseline, mini_swe_agent
from benchmarks.performance.instant_model import InstantModel
from benchmarks.performance.report import Row

STEPS = 100


async def _mini(model):
    folder = await mini_swe_agent()
    settings = {
        "PYTHONPATH": str(folder),
        "MSWEA_SILENT_STARTUP": "1",
        "MSWEA_GLOBAL_CONFIG_DIR": str(folder / "config"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_OFFLINE_MODE": "true",
    }
    await baseline("mini", STEPS, env=model.env | settings)
    return model.take()


async def _through_the_bot(world, model):
    await (await world.mention("Run true.")).reply()
    steps = model.take()
    assert len(steps) == model.steps, world.report()
    model.check_results()
    return steps


def _row(work, rounds, target):
    """Each side's first step is left out: it pays for imports and connections."""
    ours, theirs = ([mean(steps[1:]) for steps in side] for side in zip(*rounds, strict=True))
    return Row(work, "ms", ours, theirs, target)


async def bot_step(bench):
    async with InstantModel(STEPS) as model, bench.world(env=model.env) as world:
        rounds = [(await _through_the_bot(world, model), await _mini(model)) for _ in range(bench.size(3, 1))]
    return [_row("A step through the whole bot", rounds, 1.25)]


async def library_step(bench):
    async def library(model):
        options = {"api_base": model.env["OPENAI_API_BASE"], "api_key": model.env["OPENAI_API_KEY"]}
        async with Agent(LiteLLMModel("openai/gpt-4o", **options), max_steps=STEPS + 1) as agent:
            await agent.generate("Run true.")
        model.check_results()
        return model.take()

    async with InstantModel(STEPS) as model:
        rounds = [(await library(model), await _mini(model)) for _ in range(bench.size(3, 1))]
    return [_row("A step in the library alone", rounds, 1.0)]


async def long_run(bench):
    async with InstantModel(520) as model, bench.world(env=model.env) as world:
        rounds = [await _through_the_bot(world, model) for _ in range(bench.size(3, 1))]
    late, early = ([median(steps[at - 20 : at + 20]) for steps in rounds] for at in (500, 50))
    return [Row("The bot's step 500, against its step 50", "ms", late, early, 1.5)]
