"""Coder Agents: the loop runs on the Coder server, and custom tools run here."""
