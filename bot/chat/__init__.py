"""The conversation with people, as plain data. Only `bot.slack` knows how Slack carries and draws it."""
