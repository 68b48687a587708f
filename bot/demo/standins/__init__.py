"""Loopback servers that play Slack, GitHub and a model, and enforce their rules."""
