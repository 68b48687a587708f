"""Cards, approvals, grants and Stop, and the one function through which every mutation passes."""

from bot.gate.approvals import Approvals
from bot.gate.journal import Journal
from bot.gate.mutation import EXPLAINED
from bot.gate.perform import Gate

__all__ = ["EXPLAINED", "Approvals", "Gate", "Journal"]
