"""Runs chart.py on two exports, and reports the figure that it saves each time."""

import json
import math
import os
import runpy
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matplotlib
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

PICTURE = Path("chart.png")


def draw(export: str, workbook: str) -> dict[str, Any]:
    shutil.copy(export, workbook)
    PICTURE.unlink(missing_ok=True)
    saved = [{"error": "chart.py saved no figure as chart.png."}]
    save = Figure.savefig

    def save_and_describe(figure: Any, fname: Any, **options: Any) -> None:
        save(figure, fname, **options)
        if Path(str(getattr(fname, "name", fname))).stem == PICTURE.stem:  # a path, or an open file
            saved.append(describe(figure))

    try:
        with matplotlib.rc_context(), patch.object(Figure, "savefig", save_and_describe):
            runpy.run_path("chart.py", run_name="__main__")
    except (Exception, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code:
            return {"error": f"chart.py failed: {error!r}."}
    finally:
        pyplot.close("all")
    return saved[-1]


def describe(figure: Any) -> dict[str, Any]:
    """Names a line as a reader would: by the legend's entry that looks like it."""
    axes = figure.axes[0]
    entries = [
        (look(handle), text.get_text())
        for legend in [axes.get_legend(), *figure.legends]
        if legend and legend.get_visible()
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=False)
        if isinstance(handle, Line2D)
    ]
    lines = [
        {
            "names": [name for style, name in entries if style == look(line)],
            "x": [float(x) if math.isfinite(x) else None for x, _ in line.get_xydata()],
            "y": [float(y) if math.isfinite(y) else None for _, y in line.get_xydata()],
            "in_view": all(axes.viewLim.contains(x, y) for x, y in line.get_xydata()),
        }
        for line in axes.get_lines()
        if line.get_visible() and line.get_alpha() != 0 and len(line.get_xydata()) > 2  # not a mere rule
    ]
    labels = {
        "title": figure.get_suptitle() + "".join(map(axes.get_title, ("left", "center", "right"))),
        "x label": axes.get_xlabel() + figure.get_supxlabel(),
        "y label": axes.get_ylabel() + figure.get_supylabel(),
    }
    return {"lines": lines, "labels": labels}


def look(line: Any) -> tuple[object, ...]:
    return to_rgba(line.get_color())[:3], line.get_linestyle()


def pixels() -> tuple[object, bytes] | None:
    try:
        with Image.open(PICTURE, formats=["PNG"]) as image:
            return image.size, image.convert("RGBA").tobytes()
    except (OSError, Image.DecompressionBombError):
        return None


def main(workbook: str, given: str, other: str) -> dict[str, Any]:
    delivered = pixels()
    figure = draw(given, workbook)
    if "error" in figure:
        sys.exit(figure["error"])
    fault = "" if delivered == pixels() else "chart.png is not the picture that chart.py draws."
    if delivered is None:
        fault = "chart.png is missing, or is not a PNG."
    return {"given": figure, "other": draw(other, workbook), "picture_fault": fault}


if __name__ == "__main__":
    with os.fdopen(3, "w") as report:
        json.dump(main(**json.load(sys.stdin)), report)
