"""Computes a workbook's formulas, stores the results in it, and reports each cell that is wrong."""

import io
import json
import re
import sys
import tempfile
from typing import Any

import formualizer
import openpyxl

MAX_LISTED = 50
QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
FUNCTION = re.compile(r"([A-Za-z_][\w.]*)\(")
# These compute here as they stand, yet Excel shows #NAME? unless the file gives them a prefix.
NEEDS_PREFIX = re.compile(
    r"(?<![\w.])(XLOOKUP|XMATCH|IFS|IFNA|SWITCH|MAXIFS|MINIFS|CONCAT|TEXTJOIN|TEXTBEFORE|TEXTAFTER|TEXTSPLIT"
    r"|UNIQUE|SORTBY|SEQUENCE|VSTACK|HSTACK|LET|DAYS|XOR|STDEV\.[SP]|VAR\.[SP]|RANK\.EQ|FILTER|SORT)\(",
    re.IGNORECASE,
)


def recalculate(path: str) -> dict[str, Any]:
    """`status` is `ok`, `errors` (results were stored) or `failed` (the file is unchanged)."""
    try:
        formualizer.recalculate_xlsx_file(path)
    except (OSError, ValueError) as error:
        return {"status": "failed", "cause": str(error), "errors": _diagnose(path)}
    # The saved file is the judge, not the engine's own account.
    formulas, values = openpyxl.load_workbook(path), openpyxl.load_workbook(path, data_only=True)
    count, errors, functions = 0, [], set()
    for sheet in formulas.worksheets:
        results = values[sheet.title]
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type in ("f", "e")):
            count += cell.data_type == "f"
            formula = str(getattr(cell.value, "text", cell.value))
            functions.update(FUNCTION.findall(QUOTED.sub("", formula)))
            if problem := _problem(formula, results[cell.coordinate]):
                errors.append(
                    {"cell": f"{sheet.title}!{cell.coordinate}", "error": problem, "formula": formula}
                )
    unknown = [name for name in sorted(functions) if _is_unknown(name)]
    return {
        "status": "errors" if errors or unknown else "ok",
        "formulas": count,
        "error_count": len(errors),
        "errors": errors[:MAX_LISTED],
        "unknown_functions": unknown,
    }


def _problem(formula: str, result: Any) -> str | None:
    if result.data_type == "e":
        return str(result.value)
    if result.value is None and result.data_type == "n":  # an empty text is a result, and has another type
        return "no result was stored"
    if bare := NEEDS_PREFIX.search(QUOTED.sub("", formula)):
        name = bare[1].upper()
        return f"Excel needs this written as _xlfn.{'_xlws.' * (name in ('FILTER', 'SORT'))}{name}"
    return None


def _is_unknown(function: str) -> bool:
    """Tried alone, because inside IFERROR an unknown function gives a wrong result and no error."""
    probe, saved = openpyxl.Workbook(), io.BytesIO()
    probe.active["A1"] = f"={function}(1)"
    probe.save(saved)
    try:
        return bool(formualizer.recalculate_xlsx_bytes(saved.getvalue())["summary"].get("unknown_functions"))
    except (OSError, ValueError):
        return False


def _diagnose(path: str) -> list[dict[str, str]]:
    """The engine's other writer can name circular cells. It drops charts, so its file is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            found = formualizer.recalculate_file(path, f"{folder}/copy.xlsx").get("error_summary", {})
        except (OSError, ValueError):
            return []
    return [{"cell": cell, "error": kind} for kind in found for cell in found[kind]["locations"]][:MAX_LISTED]


def main(path: str) -> None:
    report = recalculate(str(path))
    print(json.dumps(report, ensure_ascii=False))
    if report["status"] != "ok":
        sys.exit(1)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: recalculate.py WORKBOOK.xlsx")
    main(sys.argv[1])
