"""The web pages: the receipt viewer and shared threads."""

from bot.chat.snapshot import SharedTurn, build_snapshot, snapshot_digest
from bot.receipts.passes import viewer_link
from bot.web.share import share_routes
from bot.web.viewer import viewer_routes

__all__ = ["SharedTurn", "build_snapshot", "share_routes", "snapshot_digest", "viewer_link", "viewer_routes"]
