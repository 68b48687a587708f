"""An answer in the shape of a Pydantic model. It is asked for as a tool call, which every provider has."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import to_json

from agent.errors import ToolError
from agent.tools.base import ToolOutput, ToolSpec
from agent.tools.function import json_schema, problems
from agent.tools.text import read_arguments

FINAL_ANSWER = "final_answer"
REMINDER = f"Give your answer by calling the {FINAL_ANSWER} tool."
FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)


class FinalAnswer:
    """A tool that keeps what it is given in `value`."""

    def __init__(self, shape: type[BaseModel]) -> None:
        self.shape = shape
        self.value: BaseModel | None = None
        # A tool's arguments are an object, so a list or a recursive model goes inside one.
        wrap = json_schema(shape).get("type") != "object"
        self._arguments = create_model(FINAL_ANSWER, answer=(shape, ...)) if wrap else shape
        description = "Ends the task. Call it once, when the work is done, with your answer."
        self.spec = ToolSpec(FINAL_ANSWER, description, json_schema(self._arguments))

    def parse(self, arguments: str) -> dict[str, Any]:
        return read_arguments(FINAL_ANSWER, arguments)

    async def run(self, arguments: Mapping[str, Any]) -> ToolOutput:
        try:
            given = self._arguments.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise ToolError(
                f"The answer does not fit: {problems(error)}. Call {FINAL_ANSWER} again."
            ) from None
        self.value = given if self._arguments is self.shape else dict(given)["answer"]
        return ToolOutput("Accepted.")

    def take_text(self, text: str) -> None:
        """Accepts an answer that the model wrote as JSON instead of calling the tool."""
        for candidate in (*FENCED.findall(text), text):
            with suppress(ValidationError):
                self.value = self.shape.model_validate_json(candidate)
