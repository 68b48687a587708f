"""The smallest use: a task, a sandbox, an answer. SAYSO_MODEL chooses the model."""

import os

from agent import Agent

with Agent(os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol")) as agent:
    result = agent.generate_sync("Write primes.py to print the primes below 30, and run it.")

print(result.text)
cost = "no known price" if result.usage.cost_usd is None else f"${result.usage.cost_usd:.4f}"
print(f"{len(result.steps)} steps, {cost}")
