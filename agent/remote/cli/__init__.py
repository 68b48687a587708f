"""CLI agents: Claude Code or Codex runs in a sandbox, and is driven over the Agent Client Protocol."""
