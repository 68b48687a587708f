"""The scripted model's steps. A task yields tool calls, is sent their results, and returns its answer.

A tool's result is written for a model, so an answer never repeats one: it says what the result proves.
"""

import re
from collections.abc import Generator
from typing import Any, NamedTuple

from bot.demo.standins.model import Reply, call

Task = Generator[Reply, str, str]

MAX_QUOTED = 2500
_PUBLISHED = re.compile(
    r"Committed \w+\.|Pushed to `[^`]+`\.|(?:Opened pull request #\d+:|The pull request is) http\S+"
)
# What the `bash` tool adds to a command's output, and the same for a person.
_REMARKS = {
    r"\[Timed out after ([\d.]+ s).*\]": r"[Killed after \1]",
    r"\[\.\.\. Output cut.*\]": "[shortened]",
    r"\[Blocked connection to (\S+): .*\]": r"[The sandbox blocked a connection to \1]",
    r"\[(?:If the task needs|No approval can).*\]": "",
}


class Asked(NamedTuple):
    """A request, and the paths of the thread's files, oldest first."""

    text: str
    files: tuple[str, ...] = ()


class Edit(NamedTuple):
    path: str
    old: str
    new: str


def not_run(result: str, what: str = "that") -> str | None:
    """The answer to give if the call did not run."""
    if result.startswith("Refused."):
        return f"The policy never allows {what}, so I did not run it."
    if result.startswith("Not run: this was denied."):
        return f"The card for {what} was denied, so I did not go ahead."
    if result.startswith("Not run:"):
        return f"A newer message took the place of {what}, so I did not go ahead with it."
    return None


def run(command: str) -> Task:
    output = yield call("bash", command=command)
    shown = f"`{command}`" if len(command) < 80 and not re.search("[`\n]", command) else "that command"
    if why := not_run(output, shown):
        return why
    for remark, plain in _REMARKS.items():
        output = re.sub(f"(?m)^{remark}$", plain, output)
    return quoted(f"The result of {shown}:", output.rstrip())


def edit(*edits: Edit) -> Task:
    """Returns "", or why it gave up. It skips an edit that is there, so a task can be asked for twice."""
    for path, old, new in edits:
        text = yield call("bash", command=f"cat {path}")
        if new in text:
            continue
        if text.count(old) != 1:
            return f"`{path}` is not as my script expects, so I stopped. Start over restores the project."
        if why := not_run((yield call("edit", path=path, old_string=old, new_string=new)), "the edit"):
            return why
    return ""


def publish(title: str, summary: str, tests: str | None = None, **options: Any) -> Task:
    """`options` go to the tool. The answer starts with `summary` only if the change is on its way."""
    if tests and not (output := (yield call("bash", command=tests))).rstrip().endswith("OK"):
        return not_run(output, "the tests") or quoted("The tests fail, so I did not publish.", output)
    result = yield call(
        "publish", title=title, body=summary, **({"checks": [tests]} if tests else {}), **options
    )
    return publish_answer(result, f"{summary}{' The tests pass.' if tests else ''}")


def note_review(asked: Asked, title: str) -> Task:
    """A script cannot do whatever a reviewer asks, but it can change the work and publish again."""
    yield call("write", path="REVIEW.md", content=f"{asked.text}\n")
    return (yield from publish(title, "I am scripted, so I only wrote the reviewer's words in `REVIEW.md`."))


def publish_answer(result: str, summary: str) -> str:
    if result.startswith("Accepted."):  # under a standing preference; Sayso adds the outcome
        return summary
    if done := " ".join(_PUBLISHED.findall(result)):
        failed = re.search(r" failed\.| may or may not ", result)
        return f"{summary}\n\n{done}" + (
            " The rest did not go through: its receipt says why." if failed else ""
        )
    if re.search(r"(?i)nothing (?:new )?to publish", result):
        return "That change is in place already, so there is nothing new to publish."
    return not_run(result, "this publish") or "I could not publish this change."


def quoted(lead: str, output: str) -> str:
    shown = output if len(output) <= MAX_QUOTED else f"{output[:MAX_QUOTED]}\n[shortened]"
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", shown))])
    return f"{lead}\n{fence}\n{shown}\n{fence}"
