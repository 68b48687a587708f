"""What every section of `sayso.toml` shares: how keys may be spelt, and the common kinds of value."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from bot.config import values as v
from policies import expand_hosts


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
# A command copied from a web page can bring no-break spaces, which a shell takes for letters.
Command = Annotated[str, AfterValidator(lambda text: text.replace("\u00a0", " "))]
Texts = Annotated[tuple[str, ...], v.OneOrMany]
Hosts = Annotated[tuple[str, ...], v.CommaSeparated, AfterValidator(expand_hosts)]
VariableName = Annotated[
    str, v.matching(r"(?a)[A-Za-z_]\w*", "is not a variable's name. Use letters, digits and _")
]
Variables = dict[VariableName, Text]
Name = Annotated[str, v.matching(r"(?a)[\w-]{1,32}", "must be a name of up to 32 letters, digits, - and _")]


class Section(BaseModel):
    """Keys are read in any case, with `-` for `_`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        respelt = {re.sub(r"[- ]", "_", key.strip().lower()): value for key, value in table.items()}
        if len(respelt) < len(table):
            raise ValueError("has one key in two spellings. Keep one of the two")
        return respelt
