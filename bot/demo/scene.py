"""A suggestion in the playground: its button, its request, and the scripted model's part."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from bot.demo.playground import Playground
from bot.demo.tasks import Asked, Task


@dataclass(frozen=True)
class Scene:
    title: str
    hint: str
    text: str
    """The request, sent in a new thread. `{}` stands for what `prepare` returns, such as a number."""
    task: Callable[[Asked], Task]
    files: Mapping[str, bytes] = field(default_factory=dict)
    prepare: Callable[[Playground], Awaitable[object]] | None = None
    """Puts on GitHub what the request is about."""
    pattern: str = ""
    """Finds other requests that `task` can answer."""
    project: Literal["sample", "own", "any"] = "sample"
    """Where it is suggested: `own` is with `--repo`."""

    def fits(self, playground: Playground) -> bool:
        return self.project in ("any", "sample" if playground.is_sample else "own")

    async def play(self, playground: Playground, user: str) -> str:
        """Returns the new thread."""
        text = self.text.format(await self.prepare(playground)) if self.prepare else self.text
        return await playground.post(user, text, None, self.files)
