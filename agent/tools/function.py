"""A typed Python function as a tool."""

import asyncio
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from agent.errors import SandboxError, ToolError
from agent.messages import storable
from agent.tools.base import Tool, ToolOutput, ToolSpec
from agent.tools.text import clip, read_arguments

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
ARGUMENTS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?)+)", re.MULTILINE)
GOOGLE_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.MULTILINE)
SPHINX_ENTRY = re.compile(r"^():param (?:.+? )??(\w+):(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
MAX_PROBLEMS = 8


def function_tool(fn: Callable[..., Any], *, name: str | None = None, description: str | None = None) -> Tool:
    """The docstring describes the tool; its `Args:` section, or `Annotated[T, "text"]`, each argument.

    A plain function runs in a thread. It may return text, JSON-like data or a `ToolOutput`. What it
    raises goes to the model as an error result, except a `SandboxError`, which ends the run.
    """
    return _FunctionTool(Signature(fn, name=name, description=description), fn)


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def problems(error: ValidationError) -> str:
    found = error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS]
    return "; ".join(f"{'.'.join(map(str, e['loc']))[:100] or 'the whole'}: {e['msg']}" for e in found)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """A function's docstring and typed arguments, as a tool's description and the checks of its calls.

    `supplied` names the arguments that the caller passes itself, and that the model never sees.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        supplied: Collection[str] = (),
    ) -> None:
        name = name or getattr(getattr(fn, "func", fn), "__name__", "")
        if not NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a tool. Pass `name=` to `function_tool`: "
                "up to 64 letters, digits, _ or -."
            )
        summary, described = _read_docstring(inspect.getdoc(getattr(fn, "func", fn)) or "")
        try:
            self._arguments = _arguments_model(fn, name, described, {*supplied, *getattr(fn, "keywords", ())})
            schema = json_schema(self._arguments)
        except (PydanticUserError, NameError) as error:
            cause = str(error).splitlines()[0]
            raise TypeError(
                f"The arguments of {name} must have types that JSON can express: {cause}"
            ) from error
        self.spec = ToolSpec(name, description or summary or name, schema)
        self._names = {key: field.alias or key for key, field in self._arguments.model_fields.items()}

    def parse(self, arguments: str) -> dict[str, Any]:
        checked = self._check(read_arguments(self.spec.name, arguments))
        return checked.model_dump(mode="json", by_alias=True, exclude_unset=True, round_trip=True)

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """What `parse` gave, as the function's typed keyword arguments."""
        return {self._names[key]: value for key, value in self._check(arguments)}

    def _check(self, arguments: Mapping[str, Any]) -> BaseModel:
        try:
            return self._arguments.model_validate_json(to_json(dict(arguments)))
        except ValidationError as error:
            # Models often write null for an argument that they mean to leave out.
            nulls = {e["loc"][0] for e in error.errors() if len(e["loc"]) == 1 and e["input"] is None}
            if nulls & arguments.keys():
                return self._check({key: value for key, value in arguments.items() if key not in nulls})
            takes = ", ".join(self._names.values()) or "no arguments"
            raise ToolError(f"Not run: {problems(error)}. {self.spec.name} takes: {takes}.") from None


class _FunctionTool:
    def __init__(self, signature: Signature, fn: Callable[..., Any]) -> None:
        self.spec, self._signature, self._fn = signature.spec, signature, fn

    def parse(self, arguments: str) -> dict[str, Any]:
        return self._signature.parse(arguments)

    async def run(self, arguments: Mapping[str, Any]) -> ToolOutput:
        given = self._signature.bind(arguments)
        try:
            if inspect.iscoroutinefunction(self._fn):
                value = self._fn(**given)
            else:
                value = await asyncio.to_thread(self._fn, **given)
            value = await value if inspect.isawaitable(value) else value
        except (ToolError, SandboxError):
            raise
        except Exception as error:
            raise ToolError(
                storable(clip(f"{self.spec.name} failed: {type(error).__name__}: {error}"))
            ) from error
        if isinstance(value, ToolOutput):
            return value
        if not isinstance(value, str):
            value = "Done." if value is None else _as_json(value)
        return ToolOutput(storable(clip(value)))


def _arguments_model(
    fn: Callable[..., Any], name: str, described: Mapping[str, str], supplied: Collection[str]
) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for number, parameter in enumerate(inspect.signature(fn, eval_str=True).parameters.values()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"A model passes arguments by name, so {name} cannot take `{parameter}`.")
        if parameter.name in supplied:
            continue
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        text = next((note for note in notes if isinstance(note, str)), described.get(parameter.name))
        # Fields go by number, so that an argument may be called `json`, `schema` or `_x`.
        field = Field(alias=parameter.name, description=text) if text else Field(alias=parameter.name)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"argument_{number}"] = (Annotated[hint, field], default)
    return create_model(name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def _read_docstring(doc: str) -> tuple[str, dict[str, str]]:
    section = ARGUMENTS_SECTION.search(doc)
    entries = GOOGLE_ENTRY.findall(section[1]) if section else SPHINX_ENTRY.findall(doc)
    summary = SPHINX_ENTRY.sub("", ARGUMENTS_SECTION.sub("", doc)).strip()
    return summary, {name: " ".join(text.split()) for _, name, text in entries}


def _as_json(value: object) -> str:
    try:
        return to_json(value, serialize_unknown=True).decode()
    except ValueError:  # bytes that are not text, or a structure that holds itself
        return repr(value)
