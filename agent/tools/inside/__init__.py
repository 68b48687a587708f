"""Programs that run inside a sandbox, from their source text, on Python 3.6 or later."""
