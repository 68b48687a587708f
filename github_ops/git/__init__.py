"""Git on the host: bare repositories only, which no sandbox can write to."""
