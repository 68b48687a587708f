"""Which Daytona sandbox is meant, and how to make it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import daytona


@dataclass(frozen=True)
class Settings:
    name: str
    instance: "daytona.AsyncSandbox | daytona.Sandbox | str | None"
    api_key: str | None = field(repr=False)
    api_url: str | None
    target: str | None
    language: str | None
    snapshot: str | None
    image: "daytona.Image | str | None"
    on_build_log: Callable[[str], None] | None
    resources: "daytona.Resources | Mapping[str, int] | None"
    labels: Mapping[str, str]
    block_network: bool
    start_timeout: float
    archive_after: int  # minutes

    @property
    def reference(self) -> str:
        """The name or id to look it up by."""
        if self.instance is None:
            return self.name
        return self.instance if isinstance(self.instance, str) else self.instance.id
