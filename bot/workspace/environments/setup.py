"""Running a recipe's `setup`, and saying why it failed."""

from agent.sandboxes.registries.public import PUBLIC_REGISTRIES
from bot.workspace.box import Box
from bot.workspace.environments import scripts
from bot.workspace.environments.recipe import LOG_BYTES, Failure, Recipe
from policies import host_matches


async def run_setup(box: Box, recipe: Recipe, timeout: float, *, by_operator: bool) -> Failure | None:
    """With the recipe's hosts open, so only on files that no model has touched."""
    with box.egress.opened(recipe.hosts, by_operator=by_operator):
        return await _run(box, recipe, timeout)


async def run_setup_on_edits(box: Box, recipe: Recipe, timeout: float) -> Failure | None:
    """Of the recipe's hosts, only the public registries are open, and only to download packages."""
    public = [each for each in PUBLIC_REGISTRIES if host_matches(recipe.hosts, *each.address)]
    with box.egress.relaying(public):
        return await _run(box, recipe, timeout)


async def _run(box: Box, recipe: Recipe, timeout: float) -> Failure | None:
    before = box.sandbox.variables
    if recipe.is_cached:  # the tools that it installs come first, and no virtual environment is active
        box.sandbox.variables = {"PATH": f"{(await scripts.look(box.sandbox)).home}/.local/bin:$PATH"}
    try:
        result = await box.sandbox.exec(f"exec 2>&1\n{recipe.setup}", timeout=timeout, max_output=LOG_BYTES)
    finally:
        box.sandbox.variables = before
    blocked = tuple(f"{target} ({reason})" for target, reason in box.egress.take_blocked().items())
    if not result.exit_code:
        return None
    how = "timed out" if result.timed_out else f"failed with exit code {result.exit_code}"
    return Failure("setup", how, Failure.log_of(result), blocked)
