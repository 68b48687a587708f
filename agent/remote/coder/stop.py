"""The wish to end a run, shared by everything that could begin new work."""

import asyncio
from dataclasses import dataclass, field


@dataclass
class Stop:
    """Messages and interrupts both go out under `sending`, so no turn begins behind an interrupt's back."""

    requested: bool = False
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)
