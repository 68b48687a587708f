"""The scripted model: it answers a few fixed requests. Its tool calls are real, and pass the real gate."""

import asyncio
import re
from collections import deque

from agent.models.suggested import ANTHROPIC_MODEL
from bot.demo import story_tasks, tasks
from bot.demo.scenes import SCENES
from bot.demo.standins.model import ModelRequest, Reply
from bot.demo.tasks import Asked, Task

REQUEST = re.compile(r"<request\b[^>]*>(.*?)</request>", re.S)
UPLOAD = re.compile(r"^- (/.*/uploads/.*) \([\d,]+ bytes", re.M)
RUN_ENDED = re.compile(r"<notice>[^<]*Take its task up again")
REVIEW = "The next request is a review of your publish card"
CARRY_ON = re.compile(r"(?:please )?(?:carry on|continue|go on|go ahead|resume|try again)(?: please)?")
PAUSE = 0.25  # seconds a step, so that people can follow

SCRIPTED = (
    "I am a scripted model, so I know only the suggested tasks and `run: COMMAND`, such as `run: ls -la`.\n\n"
    "To plug in a real model, start the demo with its litellm name and key:\n"
    f"```\nSAYSO_MODEL={ANTHROPIC_MODEL} ANTHROPIC_API_KEY=... sayso demo\n```"
)


class _Run:
    """The tasks of one run, played in the order in which they were asked for."""

    def __init__(self) -> None:
        self.step: Reply | None = None
        self.answers: list[str] = []
        self._tasks: deque[Task] = deque()

    def add(self, task: Task) -> None:
        self._tasks.append(task)
        if self.step is None:
            self.advance(None)

    def advance(self, result: str | None) -> None:
        self.step = None
        while self._tasks and self.step is None:
            try:
                self.step = next(self._tasks[0]) if result is None else self._tasks[0].send(result)
            except StopIteration as finished:
                self.answers.append(finished.value)
                self._tasks.popleft()
                result = None


async def answer(request: ModelRequest) -> Reply | str:
    """Replays the conversation to find the next step. It keeps no state."""
    run, files, title, is_review, last = _Run(), list[str](), "", False, ""
    for seen in request.messages if request.tools else ():
        if (seen.role == "assistant" and not seen.calls) or (
            seen.role == "user" and RUN_ENDED.search(seen.text)
        ):
            run = _Run()
        for each in seen.calls:
            if each.name == "publish" and not isinstance(each.arguments, str):
                title = each.arguments["title"]
        if seen.role == "tool":
            run.advance(seen.text)
        elif seen.role == "user":
            files += UPLOAD.findall(seen.text)
            if REVIEW in seen.text:
                run, is_review = _Run(), True
            for text in REQUEST.findall(seen.text):
                asked = Asked(
                    last if last and CARRY_ON.fullmatch(_words(text)) else text.strip(), tuple(files)
                )
                last = last if is_review else asked.text
                run.add(tasks.note_review(asked, title or "Review") if is_review else _task_for(asked))
                is_review = False
    await asyncio.sleep(PAUSE)
    return run.step or "\n\n".join(dict.fromkeys(run.answers)) or SCRIPTED


def _task_for(asked: Asked) -> Task:
    if command := re.match(r"(?is)(?:@sayso\W*)?run\s*:\s*(\S.*)", asked.text):
        fenced = re.fullmatch(r"(?s)```(?:(?:ba)?sh\n)?(.+)```|`([^`]+)`", command[1])
        return tasks.run((fenced[1] or fenced[2]).strip() if fenced else command[1])
    known = {scene.text: scene.task for scene in SCENES if not scene.prepare} | dict(story_tasks.TASKS)
    fitting = [task for text, task in known.items() if _words(text) in _words(asked.text)]
    fitting += [
        scene.task for scene in SCENES if scene.pattern and re.search(scene.pattern, asked.text, re.I)
    ]
    return (fitting[0] if fitting else _unknown)(asked)


def _unknown(asked: Asked) -> Task:
    yield from ()
    if asked.files and asked.text == "(no text)":
        return "I have the file. If it is a CSV, ask me to make a workbook of it."
    return SCRIPTED


def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z]+", text.lower()))
