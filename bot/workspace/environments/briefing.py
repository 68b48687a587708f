"""What the model is told about its repository's environment."""

import json
from collections.abc import Iterable, Mapping

from bot.config import Policy
from bot.workspace.environments.detection import Detected, Project
from bot.workspace.environments.package_managers import load_table
from bot.workspace.environments.recipe import Recipe


def describe(recipe: Recipe) -> str:
    parts = recipe.model_dump(exclude_defaults=True)
    return "\n".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in parts.items())


def briefing(recipe: Recipe, detected: Detected, toolchains: Mapping[str, str], backend: str) -> str:
    lines = []
    if recipe:
        lines.append(
            "The repository's environment is ready before your first command, and a notice says if that "
            f"failed. Its recipe:\n{describe(recipe)}"
        )
    if recipe.is_cached:
        lines.append("After you change the dependencies, call `prepare` with no arguments to install them.")
    elif not recipe.setup and detected.projects:
        lines.append(
            f"The repository's dependencies are not installed. It uses {_listed(detected.projects)}. "
            "Before you run its code or tests, call `prepare` with no arguments: one approval sets up this "
            f"recipe for every thread. Reading the code needs none.\n{describe(detected.recipe)}"
        )
    elif not recipe:
        lines.append("If the repository needs dependencies or services, propose a recipe with `prepare`.")
    if detected.left_out and not recipe.setup:
        lines.append(f"That leaves out, as too many: {_listed(detected.left_out[:20])}.")
    if not recipe.setup:
        lines += missing_toolchains(detected, toolchains, backend)
    found = ", ".join(f"{name} {version}".strip() for name, version in toolchains.items())
    return "\n".join([*lines, f"Toolchains in the sandbox: {found or 'none'}."])


def network(policy: Policy) -> str:
    registries = [f"{each.url} ({each.kind})" for each in policy.registries.values()]
    allowed = f"Hosts that commands may reach unasked: {', '.join(policy.network.allow) or 'none'}."
    return allowed + f" Packages can be installed unasked from {', '.join(registries)}." * bool(registries)


def missing_toolchains(detected: Detected, toolchains: Mapping[str, str], backend: str) -> list[str]:
    """A sentence for each project that cannot be set up, with the operator's fix."""
    sentences = []
    for project in detected.unavailable:
        lacking = " and ".join(f"`{program}`" for program in project.programs if program not in toolchains)
        image = load_table().languages[project.language].image
        if backend in ("container", "daytona"):
            such_as = f', such as `image = "{image}"`,' if image else ""
            fix = f"name an image that has it{such_as} in the repository's section of sayso.toml"
        elif backend == "coder":
            fix = "add it to the Coder template"
        else:
            fix = "install it under /usr, or add it to `mounts` and `PATH` under [sandbox] in sayso.toml"
        sentences.append(f"{project} needs {lacking}, which the sandbox lacks. An operator can {fix}.")
    return sentences[:5]


def _listed(projects: Iterable[Project]) -> str:
    return ", ".join(map(str, projects))
