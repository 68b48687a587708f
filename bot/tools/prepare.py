"""`prepare`: approving a repository's recipe once for all of its threads, and installing it in this one."""

import re
from dataclasses import dataclass
from typing import Annotated

from agent.errors import ToolError
from agent.tools import ToolOutput
from bot.chat.access import Access
from bot.chat.cards import CardAction, Exhibit, Question
from bot.config import RepoPolicy
from bot.gate.mutation import Evidence, PlainMutation
from bot.store import recipes
from bot.store.tables import Permit
from bot.store.threads import Change
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.kind import Arguments, Kind
from bot.tools.network import refuse_private
from bot.workspace.environments import briefing, report
from bot.workspace.environments.package_managers import load_table
from bot.workspace.environments.recipe import Recipe
from bot.workspace.provisioning import Provisioning
from policies import expand_hosts
from policies.actions import Environment

MAX_COMMAND = 8000
MAX_ITEMS = {"setup_inputs": 200, "checks": 20, "hosts": 40}
RUN_IT_YOURSELF = "Your changes to the dependencies are not installed: run the install as a command."
OPERATORS = "The operator's sayso.toml sets {parts} for this repository, so yours is not used."


@dataclass
class Prepare(Kind):
    name = "prepare"
    people: Access

    async def propose(
        self,
        call: Call,
        setup: Annotated[
            str | None, "Bash that installs the dependencies, into ignored folders or ~."
        ] = None,
        setup_inputs: Annotated[
            list[str] | None, "Files whose change calls for setup again; globs work."
        ] = None,
        start: Annotated[str | None, "Bash that starts services and returns. It runs at each wake."] = None,
        checks: Annotated[list[str] | None, "Commands that test a change, with no network."] = None,
        hosts: Annotated[
            list[str] | None, "Hosts that setup needs, or sets such as @python and @node."
        ] = None,
    ) -> Proposal | str:
        """Install the repository's dependencies. With no arguments it uses the approved or detected recipe.

        Arguments replace those parts of it. A new recipe is approved once, and then serves every thread.
        Its setup runs on the default branch, without your edits, and only what git ignores and ~ are kept.
        """
        active = call.active
        given = {
            "setup": setup,
            "setup_inputs": setup_inputs,
            "start": start,
            "checks": checks,
            "hosts": hosts,
        }
        parts = _checked({name: value for name, value in given.items() if value is not None})
        operator, approved = active.repo_policy, await active.workspace.environment.approved()
        recipe = _without_operators(await _complete(active, approved, parts), operator)
        if recipe == _without_operators(approved, operator):
            overruled = [name for name in parts if name in _operators_parts(operator)]
            return OPERATORS.format(parts=", ".join(overruled)) if overruled else "No approval was needed."
        repo = active.workspace.environment.repo
        await self.people.require(active.run.requester, repo, "write")
        action = Environment(repo, "approve", **recipe.model_dump())
        return Proposal((action,), _question(repo, recipe, replaces=bool(approved)))

    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        permit = await call.perform(
            permits[0], RememberRecipe(Environment.from_json(permits[0].action), call.active.run.id)
        )
        if failure := CardAction.of(permit).failure:
            return ToolOutput(failure, is_error=True)
        return ToolOutput("The recipe is approved for this repository.")

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        output = await super().run(call, arguments)
        if output.is_error:
            return output
        call.active.reporter.status("Setting up the environment…")
        outcome = await _install(call.active)
        return ToolOutput(f"{output.text} {outcome.text}", is_error=outcome.is_error)


@dataclass
class RememberRecipe(PlainMutation):
    """It changes only the database, in `record`."""

    action: Environment
    run_id: str

    async def apply(self) -> Evidence:
        return {"recipe_sha256": self._recipe.digest}

    async def find(self) -> Evidence | None:
        return None

    async def record(self, change: Change, evidence: Evidence) -> None:
        await recipes.remember(
            change.session, self.action.repo, self._recipe.model_dump(mode="json"), self.run_id
        )

    @property
    def _recipe(self) -> Recipe:
        return Recipe.model_validate({name: getattr(self.action, name) for name in Recipe.model_fields})


def _checked(given: dict[str, str | list[str]]) -> dict[str, str | tuple[str, ...]]:
    parts: dict[str, str | tuple[str, ...]] = {}
    for name, value in given.items():
        texts = [text.strip() for text in ([value] if isinstance(value, str) else value) if text.strip()]
        if len(texts) > MAX_ITEMS.get(name, 1):
            raise ToolError(f"`{name}` takes at most {MAX_ITEMS[name]} entries. Give fewer.")
        if any(len(text) > MAX_COMMAND or "\0" in text for text in texts):
            raise ToolError(
                f"`{name}` has a NUL, or over {MAX_COMMAND:,} characters. Use a script of the repository's."
            )
        parts[name] = "".join(texts) if isinstance(value, str) else tuple(dict.fromkeys(texts))
    if "hosts" in parts:
        parts["hosts"] = _public_hosts(tuple(parts["hosts"]))
    return parts


def _public_hosts(entries: tuple[str, ...]) -> tuple[str, ...]:
    try:
        hosts = expand_hosts(entries)
    except ValueError as error:
        raise ToolError(str(error)) from error
    if wildcards := [host for host in hosts if host.startswith("*")]:
        raise ToolError(f"{wildcards[0]} is a wildcard. Name each host.")
    refuse_private(hosts)
    return hosts


async def _complete(active: ActiveRun, approved: Recipe, parts: dict[str, str | tuple[str, ...]]) -> Recipe:
    """The given parts, with the rest from the approved recipe, or else from the detected one."""
    workspace, box = active.workspace, await active.box()
    environment, state = workspace.environment, await workspace.stored()
    recipe = approved
    if not approved and active.repo_policy.setup is None:
        detected = await environment.detected(box, state)
        # The detected checks count on the detected set-up.
        recipe = Recipe(hosts=detected.recipe.hosts) if "setup" in parts else detected.recipe
        if not recipe and not any(parts.get(name) for name in ("setup", "start", "checks")):
            missing = briefing.missing_toolchains(
                detected, await environment.toolchains(box), workspace.pool.backend
            )
            raise ToolError(
                " ".join(missing) or "No package manager was detected. Give `setup`, or do without."
            )
    recipe = recipe.model_copy(update=parts)
    if not recipe.setup:
        return recipe.model_copy(update={"setup_inputs": None, "hosts": ()})
    if "setup_inputs" not in parts and recipe.setup != approved.setup and "setup" in parts:
        files = await environment.files(state, state.lineage.baseline)
        named = [word.removeprefix("./") for word in re.findall(r"[\w./-]+", recipe.setup)]
        known = [pattern for pattern in load_table().inputs if files.matching([pattern])]
        inputs = [*(approved.setup_inputs or ()), *known, *(word for word in named if word in files.blobs)]
        return recipe.model_copy(update={"setup_inputs": tuple(dict.fromkeys(inputs))})
    return recipe


def _operators_parts(operator: RepoPolicy) -> list[str]:
    parts = ["setup", "setup_inputs", "hosts"] if operator.setup is not None else []
    return parts + ["start"] * (operator.start is not None) + ["checks"] * bool(operator.checks)


def _without_operators(recipe: Recipe, operator: RepoPolicy) -> Recipe:
    return Recipe.model_validate(recipe.model_dump(exclude=set(_operators_parts(operator))))


def _question(repo: str, recipe: Recipe, *, replaces: bool) -> Question:
    exhibits = (
        Exhibit("Set-up, run on the default branch and cached", recipe.setup, "setup.sh"),
        Exhibit("Hosts that set-up may reach", "\n".join(recipe.hosts), "hosts.txt"),
        Exhibit("Set-up runs again when these change", ", ".join(recipe.setup_inputs or ()), "inputs.txt"),
        Exhibit("Run whenever a sandbox starts", recipe.start, "start.sh"),
        Exhibit("Checks, run before each publish", "\n".join(recipe.checks), "checks.sh"),
    )
    reasons = [
        f"Every thread on {repo} will use it with no further card, until someone says `forget environment`."
    ]
    if replaces:
        reasons.append("It replaces the recipe that was approved before, checks included.")
    return Question(
        "environment",
        "Set up this repository's environment?",
        f"the environment of {repo}",
        tuple(reasons),
        (("Repository", repo),),
        tuple(exhibit for exhibit in exhibits if exhibit.text),
    )


async def _install(active: ActiveRun) -> ToolOutput:
    """A failed set-up is tried again, and the model's changes to the dependencies are installed."""
    workspace, box = active.workspace, await active.box()
    provisioning, environment = Provisioning(workspace, active.interrupt), workspace.environment
    box.installed.failed = None
    installation = await active.patiently(lambda: provisioning.install(box))
    failure = installation.failure if installation else None
    text = report.describe(installation) if installation else "The environment is in place."
    await workspace.save()
    if await environment.has_edited_inputs(await workspace.stored()):
        if (
            active.policy.rules(box.sandbox.contained).preset == "strict"
        ):  # it would run the model's code unasked
            return ToolOutput(f"{failure or text} {RUN_IT_YOURSELF}", is_error=bool(failure))
        async with active.interrupt.during(repeatable=True):
            failure = await environment.install_edits(box)
        text = "Set-up worked on your changes to the dependencies."
    if failure is None:
        async with active.interrupt.during(repeatable=True):
            failure = await box.services.start((await environment.recipe()).start)
        if failure:
            box.services.forget()  # so that the same recipe can be tried again
    if failure:
        return ToolOutput(f"{failure}\n{workspace.report.advice(failure)}", is_error=True)
    return ToolOutput(text)
