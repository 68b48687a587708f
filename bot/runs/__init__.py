"""The long side of a thread: its runs, its conversation, its workspace and the bot's own tools."""
