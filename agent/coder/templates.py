"""From a template's name, a preset and parameters to the request that makes a workspace."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from agent.coder.client import Coder
from agent.coder.errors import CoderError, UnknownTemplate, WorkspaceError

Json = dict[str, Any]
Parameter = str | int | bool


def as_values(parameters: Mapping[str, Parameter]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in _as_text(parameters).items()]


async def creation_fields(
    coder: Coder,
    owner: str,
    template: str,
    version_name: str | None,
    preset: str | None,
    parameters: Mapping[str, Parameter],
) -> Json:
    """Checks everything that can be checked before a build, where Coder would ignore it or fail late."""
    found = await _find(coder, template)
    version = await _version_id(coder, found, version_name)
    chosen = _choose(await coder.get(f"/templateversions/{version}/presets") or [], preset, template)
    fixed = {item["Name"]: item["Value"] for item in chosen.get("Parameters") or ()}
    given = _as_text(parameters)
    if clashing := [name for name in given if fixed.get(name, given[name]) != given[name]]:
        if preset is not None:
            raise WorkspaceError(
                f"The preset {preset!r} fixes {_listed(clashing)}, so your value would be ignored. "
                "Leave out the parameter or the preset."
            )
        chosen, fixed = {}, {}  # the caller's values beat a default preset that they did not ask for
    values = fixed | given
    declared = await _declared(coder, owner, found, version, values)
    names = [item["name"] for item in declared]
    if unknown := sorted(given.keys() - names):
        raise WorkspaceError(
            f"The template {template!r} has no parameter {_listed(unknown)}. It has: {_listed(names)}."
        )
    if missing := [item["name"] for item in declared if item.get("required") and item["name"] not in values]:
        raise WorkspaceError(
            f"The template {template!r} needs a value for {_listed(missing)}. "
            "Give it in `parameters`, or choose a preset that sets it."
        )
    for item in declared:
        for problem in item.get("diagnostics") or ():
            if problem["severity"] == "error":
                said = f"{problem['summary']}. {problem.get('detail') or ''}".strip(". ")
                raise WorkspaceError(
                    f"The template {template!r} refuses the value of {item['name']}: {said}."
                )
    fields: Json = {"template_version_id": version, "rich_parameter_values": as_values(values)}
    return fields | ({"template_version_preset_id": chosen["ID"]} if chosen else {})


def _as_text(parameters: Mapping[str, Parameter]) -> dict[str, str]:
    return {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in parameters.items()}


async def _declared(
    coder: Coder, owner: str, template: Json, version: str, values: Mapping[str, str]
) -> list[Json]:
    """A dynamic template's parameters depend on each other's values and on the workspace's owner."""
    if template.get("use_classic_parameter_flow", True):
        return await coder.get(f"/templateversions/{version}/rich-parameters") or []
    asked: Json = {"id": 0, "inputs": values}
    if owner != "me":
        asked["owner_id"] = (await coder.get(f"/users/{owner}"))["id"]
    answer = await coder.send("POST", f"/templateversions/{version}/dynamic-parameters/evaluate", asked)
    return answer["parameters"] or []


async def _version_id(coder: Coder, template: Json, name: str | None) -> str:
    if name is None:
        return str(template["active_version_id"])
    try:
        version = await coder.get(f"/templates/{template['id']}/versions/{quote(name.strip(), safe='')}")
    except CoderError as error:
        if error.status != 404:
            raise
        raise WorkspaceError(
            f"The template {template['name']!r} has no version {name!r}. "
            f"List them with `coder templates versions list {template['name']}`."
        ) from None
    return str(version["id"])


async def _find(coder: Coder, template: str) -> Json:
    organization, _, name = template.strip().rpartition("/")
    found = [] if '"' in name else await coder.get("/templates", q=f'exact_name:"{name}"')
    found = [item for item in found if organization in ("", item.get("organization_name"))]
    if not found:
        visible = sorted(item["name"] for item in await coder.get("/templates"))
        raise UnknownTemplate(
            f"Coder has no template {template!r} that this user may use. Choose from: {_listed(visible)}."
        )
    if len(found) > 1:
        choices = [f"{item.get('organization_name')}/{item['name']}" for item in found]
        raise WorkspaceError(f"Several organizations have a template {name!r}. Name one: {_listed(choices)}.")
    return dict(found[0])


def _choose(presets: list[Json], name: str | None, template: str) -> Json:
    if name is None:
        return next((preset for preset in presets if preset.get("Default")), {})
    for preset in presets:
        if preset["Name"].casefold() == name.strip().casefold():
            return preset
    names = [preset["Name"] for preset in presets]
    raise WorkspaceError(f"The template {template!r} has no preset {name!r}. It has: {_listed(names)}.")


def _listed(names: list[str]) -> str:
    return ", ".join(names[:30]) or "none"
