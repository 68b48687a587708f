"""Measures each row beside its baseline, and prints the ratios. Exits 1 if a target is missed."""

import argparse
import asyncio
import json
import os
import sys

from benchmarks.performance import (
    commands,
    environments,
    growth,
    latency,
    load,
    neighbours,
    soak,
    steps,
    viewer,
    watching,
    workspace,
)
from benchmarks.performance.bench import Bench
from benchmarks.performance.report import machine, print_table, processor_ticks
from tests.world import ForkServer

TABLE = {
    "bot-step": steps.bot_step,
    "library-step": steps.library_step,
    "long-run": steps.long_run,
    "first-response": latency.first_response,
    "first-call": latency.first_model_call,
    "click": latency.click_to_pull_request,
    "workspace": workspace.workspace,
    "environment": environments.environment,
    "concurrent": load.concurrent_runs,
    "waiting": load.waiting_cards,
    "watching": watching.quiet_pull_requests,
    "verify": commands.verify,
    "viewer": viewer.front_page,
    "start": commands.start,
    "healthy": commands.start_to_healthy,
}
GROWTH = {
    "long-thread": growth.long_thread,
    "large-diff": growth.large_diff,
    "large-output": growth.large_output,
    "many-receipts": growth.many_receipts,
}
ROWS = TABLE | GROWTH | {"neighbours": neighbours.neighbours, "soak": soak.soak}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.performance", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"growth, or any of: {', '.join(ROWS)}")
    parser.add_argument("--quick", action="store_true", help="smaller sizes: under a minute a row")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")
    options = parser.parse_args()
    names = [each for name in options.rows or TABLE for each in (GROWTH if name == "growth" else [name])]
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no row named {unknown[0]}. Choose from growth, {', '.join(ROWS)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would be timed compiling its imports
    hardware, summaries, before = machine(), [], processor_ticks()
    with ForkServer() as forks:
        for name in names:
            print(f"Measuring {name}...", file=sys.stderr)
            summaries += [row.summary() for row in asyncio.run(ROWS[name](Bench(forks, options.quick)))]
    ticks, stolen = (now - then for now, then in zip(processor_ticks(), before, strict=True))
    hardware["stolen_percent"] = round(100 * stolen / ticks)
    if options.json:
        print(json.dumps({"machine": hardware, "quick": options.quick, "rows": summaries}, indent=1))
    else:
        print_table(summaries, hardware)
    return 0 if all(row["holds"] for row in summaries) else 1


if __name__ == "__main__":
    sys.exit(main())
