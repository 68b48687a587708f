"""What the loop needs from a model."""

from collections.abc import Sequence
from typing import Protocol

from agent.events import Listener
from agent.messages import AssistantMessage, Message
from agent.tools.base import ToolSpec


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_window(self) -> int:
        """Input tokens that fit; a cautious guess for an unknown model."""

    @property
    def takes_images(self) -> bool: ...

    async def warm(self) -> None:
        """Gets ready for the first reply. Raises `ModelError` if it is plain that none can come."""

    async def reply(
        self,
        messages: Sequence[Message],
        *,
        instructions: str = "",
        tools: Sequence[ToolSpec] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        """One reply, streamed to `listener`. Raises `ModelError` once its own retries are spent."""
