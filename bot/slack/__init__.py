"""Everything that speaks Slack: listeners, look-ups, the outbox, and how each message looks."""
