"""Recalculates model.xlsx as it came and with other inputs, and reports its labelled rows."""

import json
import math
import os
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import formualizer
import openpyxl

MODEL, COPY = "model.xlsx", "trial.xlsx"
MAX_ROWS = 500

Sheets = dict[str, dict[str, list[Any]]]


def plain(label: object) -> str:
    return " ".join(str(label).split()).casefold()


def labelled(book: Any, name: str) -> dict[str, Any]:
    """Columns B to F by label. A section's heading may repeat a row's label, and is passed over."""
    rows: dict[str, Any] = {}
    for sheet in (sheet for sheet in book.worksheets if plain(sheet.title) == plain(name)):
        for label, *cells in sheet.iter_rows(max_row=min(sheet.max_row, MAX_ROWS), max_col=6):
            if label.value is not None and cells[0].value is not None:
                rows.setdefault(plain(label.value), cells)
    return rows


def table(book: Any, sheets: list[str], read: Callable[[Any], object]) -> Sheets:
    return {
        plain(name): {label: list(map(read, cells)) for label, cells in labelled(book, name).items()}
        for name in sheets
    }


def results(path: str, sheets: list[str]) -> Sheets:
    def result(cell: Any) -> object:
        return cell.value if cell.value is None or type(cell.value) in (int, float) else str(cell.value)

    return table(openpyxl.load_workbook(path, data_only=True), sheets, result)


def formula(cell: Any) -> str | None:
    return str(getattr(cell.value, "text", cell.value)) if cell.data_type == "f" else None


def stale(stored: Sheets, computed: Sheets) -> Iterator[str]:
    for sheet, rows in computed.items():
        for label, values in rows.items():
            for was, now in zip(stored[sheet].get(label, [None] * len(values)), values, strict=True):
                numbers = isinstance(was, int | float) and isinstance(now, int | float)
                if not (math.isclose(was, now, abs_tol=1e-6) if numbers else (was or "") == (now or "")):
                    yield f"The file stores {was!r} for {sheet}: {label}, whose formula gives {now!r}."


def main(sheets: list[str], trials: list[dict[str, float]]) -> dict[str, Any]:
    book = openpyxl.load_workbook(MODEL)
    book.save(COPY)  # without the stored results, which prove nothing
    outcome = runpy.run_path(str(Path(__file__).with_name("recalculate.py")))["recalculate"](COPY)
    faults = [f"{error['cell']}: {error['error']}." for error in outcome["errors"]]
    if outcome["status"] == "failed":
        sys.exit(" ".join(f"{MODEL} cannot be calculated: {outcome['cause']}. {' '.join(faults)}".split()))
    faults += [f"{name} is not a function that can be computed." for name in outcome["unknown_functions"]]
    delivered = results(COPY, sheets)
    faults += list(stale(results(MODEL, sheets), delivered))[:1]
    formulas, inputs, tried = table(book, sheets, formula), labelled(book, "Inputs"), []
    for trial in trials:
        for label, value in trial.items():
            if cells := inputs.get(plain(label)):
                cells[0].value = value
        book.save(COPY)
        formualizer.recalculate_xlsx_file(COPY)
        tried.append(results(COPY, sheets))
    return {"delivered": delivered, "trials": tried, "formulas": formulas, "faults": faults}


if __name__ == "__main__":
    with os.fdopen(3, "w") as report:
        json.dump(main(**json.load(sys.stdin)), report)
