"""What the terminal shows. Models write some of it, so none of it is markup or a control code."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from agent import Usage
from benchmarks.financial.attempt import Attempt


def literal(text: str, style: str = "") -> Text:
    return Text("".join(letter if letter.isprintable() else " " for letter in text), style)


def outcome(attempt: Attempt) -> Text:
    solved = attempt.passed == len(attempt.checks)
    head = f"{attempt.model}, {attempt.task}: {attempt.passed} of {len(attempt.checks)} checks"
    lines = [literal(head, "green" if solved else "red")]
    if attempt.error:
        lines.append(literal(f"  {attempt.status}: {attempt.error}"))
    failed: dict[str, list[str]] = {}
    for check in attempt.checks:
        if not check.passed:
            failed.setdefault(check.fault, []).append(check.name)
    lines += [literal(f"  {', '.join(names)}: {fault}") for fault, names in failed.items()]
    return Text("\n").join(lines)


def comparison(attempts: Sequence[Attempt], tasks: Sequence[str]) -> Table:
    """A row for each model, the one with most checks passed first."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column("Model", overflow="fold")
    for heading in (*tasks, "Steps", "Tokens", "Cost", "Time", "Errors"):
        table.add_column(heading, justify="right", no_wrap=True)
    by_model: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        by_model.setdefault(attempt.model, []).append(attempt)
    for model, own in sorted(by_model.items(), key=lambda item: -sum(each.passed for each in item[1])):
        scores = {each.task: f"{each.passed}/{len(each.checks)}" for each in own}
        usage = sum((each.usage for each in own), Usage())
        table.add_row(
            literal(model),
            *(scores.get(task, "-") for task in tasks),
            str(sum(each.steps for each in own)),
            f"{usage.input_tokens + usage.output_tokens:,}",
            "unknown" if usage.cost_usd is None else f"${usage.cost_usd:.3f}",
            f"{sum(each.seconds for each in own):.0f} s",
            str(sum(each.status == "error" for each in own)),
        )
    return table
