"""A set of skills, as a prompt and a tool."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shlex import quote

from agent.errors import SkillError, ToolError
from agent.sandboxes.base import Sandbox
from agent.skills.files import Skill, read_skills
from agent.tools import Tool, ToolOutput, function_tool
from agent.tools.builtin import python_with_packages

BUILTIN = Path(__file__).parent / "builtin"
BUILTIN_NAMES = ("xlsx", "screenshot")


@dataclass(frozen=True)
class Skills:
    """False when empty: then there is no prompt, and no tool should be offered."""

    by_name: Mapping[str, Skill]

    def __bool__(self) -> bool:
        return bool(self.by_name)

    @property
    def prompt(self) -> str:
        if not self:
            return ""
        listed = "\n".join(f"- {skill.name}: {skill.description}" for skill in self.by_name.values())
        return f"Before a task that one of these skills covers, read the skill with use_skill.\n{listed}"

    def tool(self, sandbox: Sandbox, *, has_python_tool: bool = True) -> Tool:
        """`use_skill`. It copies a skill's other files into the sandbox, which must be started by then.

        A model that lacks the `python` tool is told how to follow a skill that counts on it.
        """
        return function_tool(partial(self.use_skill, sandbox=sandbox, has_python_tool=has_python_tool))

    async def use_skill(self, name: str, sandbox: Sandbox, has_python_tool: bool = True) -> ToolOutput:
        """Returns the instructions of a skill."""
        skill = self.by_name.get(name.strip().lower())
        if skill is None:
            raise ToolError(f"There is no skill named {name!r}. The skills are: {', '.join(self.by_name)}.")
        text = skill.text
        if not has_python_tool and "`python` tool" in text:
            python, missing = await python_with_packages(sandbox)
            text += f"\n\nYou have no `python` tool. In bash, `{python}` runs a Python with its packages."
            text += "".join(f" It lacks {package}: {error}" for package, error in missing.items())
        if not skill.files:
            return ToolOutput(text)
        folder = f"{sandbox.tmpdir}/skills/{skill.name}"
        for path, data in skill.files.items():
            await sandbox.upload(f"{folder}/{path}", data)
        if scripts := [quote(f"{folder}/{path}") for path, data in skill.files.items() if data[:2] == b"#!"]:
            await sandbox.exec(f"chmod +x {' '.join(scripts)}")
        text = text.replace("{skill_dir}", folder)
        return ToolOutput(f"{text}\n\nThis skill's files are in {folder}: {', '.join(skill.files)}")


def load_skills(sources: Iterable[str | os.PathLike[str]]) -> Skills:
    """Reads built-in skills by name, and others from a `.md` file or a folder. Raises `SkillError`."""
    by_name: dict[str, Skill] = {}
    for source in dict.fromkeys([sources] if isinstance(sources, str | os.PathLike) else sources):
        name = source.strip().lower() if isinstance(source, str) else None
        path = BUILTIN / name if name in BUILTIN_NAMES else Path(source).expanduser()
        if name == "" or not os.path.exists(path):  # noqa: PTH110  (Path.exists raises for an overlong name)
            raise SkillError(
                f"There is no skill at {str(source)[:200]!r}. Give a .md file, a folder, or the name of a "
                f"built-in skill: {', '.join(BUILTIN_NAMES)}."
            )
        for skill in read_skills(path):
            if by_name.setdefault(skill.name, skill) != skill:
                raise SkillError(f"Two skills are named {skill.name}; the second is in {path}. Rename one.")
    return Skills(by_name)
