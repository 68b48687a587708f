"""A thread's code: git inside its sandbox, joined to the host's repositories. Start at `Checkout`."""

from bot.workspace.checkout.checkout import Checkout
from bot.workspace.checkout.results import (
    Limits,
    Merged,
    NeedsRebuild,
    NothingToPublish,
    ProposedCommit,
    Saved,
    Unpublishable,
)
from bot.workspace.checkout.state import CheckoutError, Checkpoint, Lineage, Plan, Theirs

__all__ = [
    "Checkout",
    "CheckoutError",
    "Checkpoint",
    "Limits",
    "Lineage",
    "Merged",
    "NeedsRebuild",
    "NothingToPublish",
    "Plan",
    "ProposedCommit",
    "Saved",
    "Theirs",
    "Unpublishable",
]
