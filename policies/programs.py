"""What is known of a program. The built-in data and `[policy.programs.NAME]` share this schema."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from policies.network import expand_hosts

Effect = Literal[
    "read",  # changes nothing
    "work",  # runs project code, or changes files in the workspace
    "cache",  # clears or fills a cache in the home
    "listen",  # serves on a port
    "network",
    "install",
    "connect",  # a client of the server that its `host` or `url` names, or else of a local one
    "remote",  # changes or administers something on another machine
    "destroy",
    "privilege",
    "system",
    "git-config",
    "kill",
    "secret",
    "hidden",
    "unknown",
    "github",  # refused: it needs a credential, and other tools do this
    "publish",  # refused: the `publish` tool does this
]
Role = Literal[
    "text",  # data, never a file
    "pattern",  # text that an operand supplies unless -e or -f does
    "name",  # a file whose name or size is seen, but not its content
    "read",
    "write",
    "edit",  # read, and also written unless the effect is "read"
    "delete",
    "task",  # the name of one of the project's own tasks
    "url",
    "host",
    "port",
    "query",  # text for a database to run
    "package",
    "directory",  # where the program then runs
    "shell",  # a line of shell
    "command",  # this word and all that follow are another command
]


def _words(value: Any) -> Any:
    return value.split() if isinstance(value, str) else value


def _flags(flags: tuple[str, ...]) -> tuple[str, ...]:
    for flag in flags:
        if not flag.startswith("-"):
            raise ValueError(f'{flag!r} is not an option. Write it with its dashes, such as "--{flag}".')
    return flags


Options = Annotated[tuple[str, ...], BeforeValidator(_words), AfterValidator(_flags)]


class Program(BaseModel):
    """A program or one of its subcommands. A bare string stands for `{effect = "..."}`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    effect: Effect = "unknown"
    bare: Effect | None = Field(None, description="The effect when it is given no operand.")
    operands: Annotated[tuple[Role, ...], BeforeValidator(_words), Field(min_length=1)] = Field(
        ("read",), description="The role of each operand. The last role repeats."
    )
    target: Role | None = Field(None, description="The role of the final operand, when there are several.")
    values: dict[Role, Options] = Field({}, description="Options that take a value, by the value's role.")
    flags: dict[Effect, Options] = Field({}, description="Options that change the effect.")
    version: Options = Field((), description="Besides --version, options that alone only print its version.")
    hosts: Annotated[tuple[str, ...], BeforeValidator(_words), AfterValidator(expand_hosts)] = ()
    port: int | None = Field(None, description="The port that it connects to unless it is told another.")
    remember: bool = Field(False, description="Whether approving it for a run covers its other uses too.")
    prints: Literal["anything", "nothing", "fact", "names", "input", "edited"] = Field(
        "anything", description="Its output: a plain value, file names, or its input whole or changed."
    )
    subcommands: dict[str, "Program"] = Field({}, description="A key may hold several names, with spaces.")

    @model_validator(mode="before")
    @classmethod
    def _from_effect(cls, value: Any) -> Any:
        return {"effect": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_name_for_each_key(self) -> "Program":
        named = by_name(self.subcommands)
        self.subcommands.clear()
        self.subcommands.update(named)
        return self


def by_name(programs: dict[str, Program]) -> dict[str, Program]:
    return {name: program for names, program in programs.items() for name in names.split()}
