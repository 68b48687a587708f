"""What one step costs: an instant model, and `true`."""

from statistics import mean, median

from agent import Agent, LiteLLMModel
from benchmarks.performance.bench import baseline, mini_swe_agent
from benchmarks.performance.instant_model import RESPONSES, ROUTES, InstantModel
from benchmarks.performance.report import Row
from tests.world.forkserver import OFFLINE

STEPS = 100


async def _mini(model):
    folder = await mini_swe_agent()
    settings = {
        "PYTHONPATH": str(folder),
        "MSWEA_SILENT_STARTUP": "1",
        "MSWEA_GLOBAL_CONFIG_DIR": str(folder / "config"),
    }
    model_class = "litellm_response" if model.route is RESPONSES else "litellm"
    await baseline("mini", STEPS, model_class, env=model.env | OFFLINE | settings)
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
    rows = []
    for route in ROUTES:
        async with InstantModel(STEPS, route) as model, bench.world(env=model.env) as world:
            rounds = range(bench.size(3, 1))
            steps = [(await _through_the_bot(world, model), await _mini(model)) for _ in rounds]
        rows.append(_row(f"A step through the whole bot, on {route.name}", steps, 1.25))
    return rows


async def library_step(bench):
    async def library(model):
        options = {"api_base": model.env["ANTHROPIC_API_BASE"], "api_key": model.env["ANTHROPIC_API_KEY"]}
        async with Agent(LiteLLMModel(model.route.model, **options), max_steps=STEPS + 1) as agent:
            await agent.generate("Run true.")
        model.check_results()
        return model.take()

    async with InstantModel(STEPS) as model:
        rounds = [(await library(model), await _mini(model)) for _ in range(bench.size(3, 1))]
    return [_row("A step in the library alone", rounds, 1.0)]


async def long_run(bench):
    """What a bare loop of litellm calls gains between the same two steps is taken off."""

    def around(step, steps):
        return median(steps[step - 20 : step + 20])

    late, early, gains = [], [], []
    async with InstantModel(520) as model, bench.world(env=model.env) as world:
        for _ in range(bench.size(3, 1)):
            ours = await _through_the_bot(world, model)
            await baseline("bare_litellm", 521, env=model.env | OFFLINE)
            bare = model.take()
            gains.append(around(500, bare) - around(50, bare))
            late.append(around(500, ours) - gains[-1])
            early.append(around(50, ours))
    note = f"Besides the {median(gains):.1f} ms that litellm adds."
    return [Row("The bot's step 500, against its step 50", "ms", late, early, 1.5, note)]
