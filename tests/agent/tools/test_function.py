import threading
from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agent.errors import ToolError
from agent.tools import function_tool


class Guest(BaseModel):
    name: str


def book(
    day: date,
    guests: list[Guest],
    schema: Annotated[Literal["a", "b"], "Which plan."] = "a",
    nights: Annotated[int, Field(ge=1, description="How long.")] = 1,
):
    """Books a room.

    Args:
        day (date): The first night,
            in local time.
        guests: Who stays.
    """
    on_loop = threading.current_thread() is threading.main_thread()
    return {"weekday": day.weekday(), "first": guests[0].name, "nights": nights, "on_loop": on_loop}


def test_the_signature_and_docstring_become_the_spec():
    spec = function_tool(book).spec
    assert (spec.name, spec.description, spec.parameters["required"]) == (
        "book",
        "Books a room.",
        ["day", "guests"],
    )
    assert {name: schema["description"] for name, schema in spec.parameters["properties"].items()} == {
        "day": "The first night, in local time.",
        "guests": "Who stays.",
        "schema": "Which plan.",
        "nights": "How long.",
    }


async def test_the_caller_sees_json_and_the_function_gets_its_types():
    tool = function_tool(book)
    arguments = tool.parse('{"day": "2024-01-02", "guests": [{"name": "Al"}], "nights": "2", "schema": null}')
    assert arguments == {"day": "2024-01-02", "guests": [{"name": "Al"}], "nights": 2}
    assert (await tool.run(arguments)).text == '{"weekday":1,"first":"Al","nights":2,"on_loop":false}'


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"day": ', "not valid JSON"),
        ('{"day": NaN}', "not valid JSON"),
        ('{"day": "\\ud800"}', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("[]", "JSON object"),
        ("", "day: Field required"),
        ('{"day": null, "guests": []}', "day: Field required"),
        ('{"day": "\\u0000"}', "NUL"),
        ('{"nights": 1e999}', "too large"),
        ('{"nights": 99999999999999999999}', "too large"),
        ('{"day": "2024-01-02", "guests": [], "pets": 1}', "pets: Extra inputs.*takes: day, guests"),
    ],
)
def test_bad_arguments_are_explained(arguments, cause):
    with pytest.raises(ToolError, match=cause):
        function_tool(book).parse(arguments)


async def test_failures_and_huge_results_reach_the_model_safely():
    async def repeat(text: str, times: int):
        """Repeats.

        :param times: How often.
        """
        return text * (10**6 // times)

    tool = function_tool(partial(repeat, text="\0"))
    assert tool.spec.parameters["properties"] == {"times": {"description": "How often.", "type": "integer"}}
    with pytest.raises(ToolError, match="repeat failed: ZeroDivisionError"):
        await tool.run({"times": 0})
    text = (await tool.run({"times": 1})).text
    assert len(text) < 51_000
    assert "\0" not in text


def test_a_function_that_cannot_be_a_tool_is_refused():
    def opaque(thread: threading.Thread): ...

    with pytest.raises(ValueError, match="name="):
        function_tool(lambda: 1)
    with pytest.raises(TypeError, match="by name"):
        function_tool(lambda *args: 1, name="any")
    with pytest.raises(TypeError, match="JSON can express"):
        function_tool(opaque)
