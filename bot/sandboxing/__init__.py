"""The bot's sandboxes: which back end, what it may reach, and which are awake in this process."""
