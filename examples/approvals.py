"""Asks in the terminal before each call that could change something."""

import json
import os

from agent import Agent, Allow, Pause, Refuse, Request


def approve(request: Request) -> Allow | Pause:
    return Allow() if request.name in ("read", "glob", "grep") else Pause()


with Agent(os.environ.get("SAYSO_MODEL", "openai/gpt-6.1-sol"), approve=approve) as agent:
    result = agent.generate_sync("Write a greeting to hello.txt, show it, then delete it.")
    while result.pending:
        # As JSON, so that the model's text cannot send control codes to the terminal.
        answer = input(f"Run {result.pending.name} {json.dumps(result.pending.arguments)}? [y/N] ")
        decision = Allow() if answer.strip().lower() in ("y", "yes") else Refuse("The user said no.")
        result = agent.generate_sync(messages=result.messages, decision=decision)

print(result.text)
