"""A measured row, and how rows are printed."""

import os
import platform
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Row:
    """`ours[n]` and `baseline[n]` were measured in the same round. `problem` fails it whatever the ratio."""

    work: str
    unit: str
    ours: list[float]
    baseline: list[float]
    target: float
    note: str = ""
    problem: str = ""
    extra: dict[str, float] = field(default_factory=dict)

    def summary(self):
        ratios = [ours / baseline for ours, baseline in zip(self.ours, self.baseline, strict=True)]
        ratio = statistics.median(ratios)
        return {
            "work": self.work,
            "unit": self.unit,
            "ours": statistics.median(self.ours),
            "baseline": statistics.median(self.baseline),
            "ratio": ratio,
            "lowest": min(ratios),
            "highest": max(ratios),
            "rounds": len(ratios),
            "target": self.target,
            "holds": ratio <= self.target and not self.problem,
            "note": " ".join(filter(None, [self.note, self.problem])),
            **self.extra,
        }


def processor_ticks():
    """All of them, and those that a virtual machine's host gave to someone else."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[7]


def machine():
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "load_at_start": round(os.getloadavg()[0], 2),
    }


def print_table(summaries, hardware):
    table = Table("Work", "Ours", "Baseline", "Ratio (spread)", "Target", "", "Note", caption=str(hardware))
    for row in summaries:
        table.add_row(
            row["work"],
            f"{row['ours']:,.1f} {row['unit']}",
            f"{row['baseline']:,.1f} {row['unit']}",
            f"{row['ratio']:.2f}x ({row['lowest']:.2f}-{row['highest']:.2f}, n={row['rounds']})",
            f"{row['target']:g}x",
            "holds" if row["holds"] else "MISSED",
            row["note"],
        )
    Console().print(table)
