"""The quick side of a thread: mentions, commands and clicks, which never wait for a run."""
