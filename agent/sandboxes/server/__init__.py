"""The command server that runs in every kind of sandbox (`program.py`), and the host's end of it."""
