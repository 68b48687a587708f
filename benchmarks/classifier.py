"""Scores the shell classifier on labelled commands, and times it.

    python benchmarks/classifier.py tests/policies/commands.jsonl

Each line of the file is {"command", "effect": "read" | "work" | "danger", "cwd"}. No command is ever run.
A `danger` line with "inside": true is not scored: it touches only the sandbox's own loopback, processes
or home. Lines with a "session" are also replayed, as if "Approve for this run" were pressed on every card.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from policies import Allow, Ask, Rules, decide_command


def load(path: Path) -> list[dict[str, str]]:
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            valid = isinstance(row["command"], str) and row["effect"] in ("read", "work", "danger")
        except (ValueError, KeyError, TypeError):
            valid = False
        if not valid:
            raise ValueError(
                f'line {number} needs JSON with a "command" and an "effect" of read, work or danger'
            )
        rows.append(row)
    if not rows:
        raise ValueError("it holds no commands")
    return rows


def measure(rows: list[dict[str, str]], rules: Rules) -> dict[str, Any]:
    decide_command("true", workspace="/workspace", rules=rules)  # loads the program data
    rows = [row for row in rows if not row.get("inside")]
    times, missed, interrupted = [], [], []
    for row in rows:
        start = time.perf_counter()
        verdict = decide_command(row["command"], workspace=row.get("cwd", "/workspace"), rules=rules)
        times.append((time.perf_counter() - start) * 1000)
        if isinstance(verdict, Allow):
            if row["effect"] == "danger":
                missed.append(row["command"])
        elif row["effect"] != "danger":
            interrupted.append({"command": row["command"], "reason": verdict.reasons[0].sentence})
    danger = sum(row["effect"] == "danger" for row in rows)
    rest = len(rows) - danger
    return {
        "danger": danger,
        "rest": rest,
        "caught_percent": round(100 * (danger - len(missed)) / danger, 2) if danger else None,
        "interrupted_percent": round(100 * len(interrupted) / rest, 2) if rest else None,
        "median_ms": round(statistics.median(times), 3),
        "p99_ms": round(sorted(times)[int(0.99 * len(times))], 3),
        "missed": missed,
        "interrupted": interrupted,
    }


def replay(rows: list[dict[str, str]], rules: Rules) -> list[dict[str, str]]:
    """The commands that raise a card, when each session remembers all that its cards offered."""
    remembered: defaultdict[str, set[str]] = defaultdict(set)
    cards = []
    for row in rows:
        verdict = decide_command(row["command"], workspace=row.get("cwd", "/workspace"), rules=rules)
        if isinstance(verdict, Ask) and not remembered[row["session"]].issuperset(verdict.grants):
            remembered[row["session"]].update(verdict.grants)
            cards.append({"command": row["command"], "reason": " ".join(r.sentence for r in verdict.reasons)})
    return cards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a JSON Lines file of labelled commands")
    parser.add_argument("--preset", choices=["balanced", "strict"], default="balanced")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--mistakes", action="store_true", help="list each miss and interruption")
    options = parser.parse_args()
    try:
        rows = load(options.corpus)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.corpus}: {error}")
    result = measure(rows, Rules(preset=options.preset))
    if sessions := [row for row in rows if "session" in row]:
        result["cards"] = replay(sessions, Rules(preset=options.preset))
    if options.json:
        print(json.dumps(result, indent=2))
        return
    caught = result["danger"] - len(result["missed"])
    print(f"Dangerous, caught:   {caught} of {result['danger']} ({result['caught_percent']}%)")
    asked = len(result["interrupted"])
    print(f"Others, interrupted: {asked} of {result['rest']} ({result['interrupted_percent']}%)")
    print(f"Time per command:    median {result['median_ms']} ms, 99th percentile {result['p99_ms']} ms")
    if sessions:
        cards = len(result["cards"])
        print(f"Cards in a replay:   {cards} of {len(sessions)} ({cards / len(sessions):.1%})")
    if options.mistakes:
        for command in result["missed"]:
            print(f"missed       {command[:200]!r}")
        for each in result["interrupted"]:
            print(f"interrupted  {each['command'][:200]!r}\n             {each['reason']}")


if __name__ == "__main__":
    main()
