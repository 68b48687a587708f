"""The scripted model: it knows a few requests by heart. Its tool calls are real, and pass the real gate."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from bot.demo import tasks
from bot.demo.sample import SALES
from bot.demo.standins.model import ModelRequest, Reply

REQUEST = re.compile(r"<request\b[^>]*>(.*?)</request>", re.S)
CSV_FILE = re.compile(r"^- (/.*/uploads/.*\.csv) \(", re.I | re.M)
PAUSE = 0.25  # seconds a step, so that people can follow

SCRIPTED = (
    "I am a scripted model, so I know only the suggested tasks and `run: COMMAND`, such as `run: ls -la`.\n\n"
    "To plug in a real model, start the demo with its litellm name and key:\n"
    "```\nSAYSO_MODEL=anthropic/claude-sonnet-4-5 ANTHROPIC_API_KEY=... sayso demo\n```"
)


@dataclass(frozen=True)
class Suggestion:
    title: str
    hint: str
    text: str
    files: Mapping[str, bytes] = field(default_factory=dict)


FIX = Suggestion(
    "Fix a bug",
    "Edits, runs the tests, and asks once before it opens a pull request.",
    "A 10% discount takes off only 10 cents. Fix it and open a pull request.",
)
NOTE = Suggestion(
    "Open a pull request",
    "Adds one file to the copy of your project, and asks once.",
    "Add a file that lists the top level of this project, and open a pull request.",
)
WIPE = Suggestion(
    "Run something dangerous",
    "The command waits on a card. Try approving it as someone else.",
    "Start afresh: delete everything in the workspace.",
)
WORKBOOK = Suggestion(
    "Turn a CSV into a workbook",
    "A file goes in, and one with computed formulas comes back.",
    "Turn this CSV into a workbook with totals.",
    {"sales.csv": SALES},
)

ALERT = "Look into this alert, fix it and open a pull request."
CHECK = "A check is failing on the pull request. Fix that."
REVIEW = "Address the review, and answer it."
CONFLICT = "The pull request conflicts with main. Resolve that and update it."

TASKS: Mapping[str, Callable[[], tasks.Task]] = {
    FIX.text: tasks.fix_discount,
    NOTE.text: tasks.list_contents,
    WIPE.text: partial(tasks.run, "rm -rf ./*"),
    ALERT: tasks.fix_empty_cart,
    CHECK: tasks.fix_check,
    REVIEW: tasks.address_review,
    CONFLICT: tasks.resolve_conflict,
}


def suggestions(*, on_sample: bool) -> tuple[Suggestion, ...]:
    return (FIX if on_sample else NOTE, WIPE, WORKBOOK)


async def answer(request: ModelRequest) -> Reply | str:
    """Plays the latest request's task again from its start, with the results so far. It keeps no state."""
    asked = [
        index
        for index, seen in enumerate(request.messages)
        if seen.role == "user" and REQUEST.search(seen.text)
    ]
    if not asked or not request.tools:
        return SCRIPTED
    prompt, *since = request.messages[asked[-1] :]
    if (task := _task_for(prompt.text)) is None:
        return SCRIPTED
    await asyncio.sleep(PAUSE)
    try:
        step = next(task)
        for seen in since:
            if seen.role == "tool":
                step = task.send(seen.text)
    except StopIteration as finished:
        return str(finished.value)
    return step


def _task_for(prompt: str) -> tasks.Task | None:
    text = REQUEST.findall(prompt)[-1].strip()
    if command := re.match(r"(?is)(?:@sayso\W*)?run\s*:\s*(\S.*)", text):
        fenced = re.fullmatch(r"(?s)```(?:(?:ba)?sh\n)?(.+)```|`([^`]+)`", command[1])
        return tasks.run((fenced[1] or fenced[2]).strip() if fenced else command[1])
    if (files := CSV_FILE.findall(prompt)) and re.search(r"(?i)workbook|spreadsheet|excel|xlsx", text):
        return tasks.make_workbook(files[-1])
    return next((task() for known, task in TASKS.items() if _words(known) in _words(text)), None)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
