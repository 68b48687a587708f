"""The models that messages and `sayso init` suggest. A test fails on any that litellm lists as retired."""

OPENAI_MODEL = "openai/gpt-6.1-sol"
ANTHROPIC_MODEL = "anthropic/claude-sonnet-5-5"
