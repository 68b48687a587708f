"""From a template's name, a preset and parameters to the request that makes a workspace."""

from collections.abc import Mapping
from typing import Any

from agent.coder.client import Coder
from agent.coder.errors import UnknownTemplate, WorkspaceError

Parameter = str | int | bool


async def creation_fields(
    coder: Coder, template: str, preset: str | None, parameters: Mapping[str, Parameter]
) -> dict[str, Any]:
    """Checks everything that can be checked before a build, where Coder would ignore it or fail late."""
    version = await _active_version(coder, template)
    declared = await coder.get(f"/templateversions/{version}/rich-parameters") or []
    chosen = _choose(await coder.get(f"/templateversions/{version}/presets") or [], preset, template)
    fixed = {item["Name"]: item["Value"] for item in chosen.get("Parameters") or ()}
    given = {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in parameters.items()}

    names = [item["name"] for item in declared]
    if unknown := sorted(given.keys() - names):
        raise WorkspaceError(
            f"The template {template!r} has no parameter {_listed(unknown)}. It has: {_listed(names)}."
        )
    if clashing := [name for name in given if fixed.get(name, given[name]) != given[name]]:
        if preset is not None:
            raise WorkspaceError(
                f"The preset {preset!r} fixes {_listed(clashing)}, so your value would be ignored. "
                "Leave out the parameter or the preset."
            )
        chosen, fixed = {}, {}  # the caller's values beat a default preset that they did not ask for
    values = fixed | given
    if missing := [item["name"] for item in declared if item.get("required") and item["name"] not in values]:
        raise WorkspaceError(
            f"The template {template!r} needs a value for {_listed(missing)}. "
            "Give it in `parameters`, or choose a preset that sets it."
        )
    fields: dict[str, Any] = {
        "template_version_id": version,
        "rich_parameter_values": [{"name": name, "value": value} for name, value in values.items()],
    }
    return fields | ({"template_version_preset_id": chosen["ID"]} if chosen else {})


async def _active_version(coder: Coder, template: str) -> str:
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
    return str(found[0]["active_version_id"])


def _choose(presets: list[dict[str, Any]], name: str | None, template: str) -> dict[str, Any]:
    if name is None:
        return next((preset for preset in presets if preset.get("Default")), {})
    for preset in presets:
        if preset["Name"].casefold() == name.strip().casefold():
            return preset
    names = [preset["Name"] for preset in presets]
    raise WorkspaceError(f"The template {template!r} has no preset {name!r}. It has: {_listed(names)}.")


def _listed(names: list[str]) -> str:
    return ", ".join(names[:30]) or "none"
