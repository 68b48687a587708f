"""Programs that a row runs as a process of their own."""
