"""Reads a CSV file into rows of numbers and text, or says why it cannot. It runs in the sandbox."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

Cell = int | float | str | None

_CURRENCY = re.compile(r"[$€£¥]|\b(?:USD|EUR|GBP|CHF)\b")
_TOTAL = re.compile(r"(?i)(?:grand |sub-? ?)?totals?:?|sum(?:me)?:?|gesamt")


class Unreadable(ValueError):
    """The message names the cause and the fix, in words for the person who sent the file."""


class Table(NamedTuple):
    """`notes` says what was left out or left as text."""

    heading: list[str]
    rows: list[list[Cell]]
    notes: list[str]


def read_csv(path: str, encoding: str = "utf-8-sig", decimal: str | None = None) -> Table:
    """`decimal` is "." or ",". Without it, the file's own numbers must show which it uses."""
    separator, lines = _split(_text(Path(path), encoding))
    width = Counter(map(len, lines.values())).most_common(1)[0][0]
    start = next((n for n, cells in lines.items() if sum(map(bool, cells)) >= min(2, width)), min(lines))
    heading, notes = lines[start], [f"Line {n} is a title, so I left it out." for n in lines if n < start]
    if all(_number(cell, ".") is not None or _number(cell, ",") is not None for cell in heading):
        raise Unreadable(f"Line {start} holds only numbers. Add a first line that names the columns.")
    body = {n: cells for n, cells in lines.items() if n > start}
    for n, cells in list(body.items()):
        if any(cells[len(heading) :]):
            raise Unreadable(
                f"Line {n} has {len(cells)} values under {len(heading)} headings. "
                f"Put quotes around a value that holds {separator!r}."
            )
        if _TOTAL.fullmatch(next(filter(None, cells))):
            notes.append(f"Line {n} is a total already, so I left it out.")
            del body[n]
    if not body:
        raise Unreadable("It has a heading and no rows.")
    decimal = decimal or _decimal_mark(body, separator)
    rows = [
        [_cell(text, decimal) for text in (cells + [""] * len(heading))[: len(heading)]]
        for cells in body.values()
    ]
    for name, column in zip(heading, zip(*rows, strict=True), strict=True):
        texts = [(n, cell) for n, cell in zip(body, column, strict=True) if isinstance(cell, str)]
        if texts and any(isinstance(cell, int | float) for cell in column):
            notes.append(
                f"{name} mixes numbers with text, such as {texts[0][1][:40]!r} on line {texts[0][0]}."
            )
    return Table(heading, rows, notes)


def _text(path: Path, encoding: str) -> str:
    try:
        text = path.read_bytes().decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(
            f"Line {line} is not {encoding.removesuffix('-sig').upper()}. Save the file as CSV UTF-8, or say "
            "its encoding: Excel on Windows writes Windows-1252."
        ) from None
    if re.search(r"[\x00-\x08\x0e-\x19]", text):
        raise Unreadable("It is not a text file. Save it as CSV UTF-8.")
    return re.sub(r"(?i)\Asep=.(?=\r?\n)", "", text.rstrip("\x1a"))


def _split(text: str) -> tuple[str, dict[int, list[str]]]:
    """The separator that gives the most lines one width, and the lines that are not blank, by number."""

    def lines(separator: str) -> dict[int, list[str]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return {number: cells for number, cells in numbered if any(cells)}

    def fit(separator: str) -> int:
        return max(Counter(len(row) for row in lines(separator).values() if row[1:]).values(), default=0)

    try:
        separator = max("\t;|,", key=fit)
        if not (found := lines(separator)):
            raise Unreadable("It is empty.")
    except csv.Error as error:
        raise Unreadable(f"It is not valid CSV: {error}. Look for a quote that is never closed.") from None
    return separator, found


def _decimal_mark(lines: dict[int, list[str]], separator: str) -> str:
    shown: dict[str, int] = {}
    ambiguous = None
    for n, cells in lines.items():
        for cell in cells:
            point, comma = _number(cell, "."), _number(cell, ",")
            if point is None or comma is None:
                if point != comma:
                    shown.setdefault("," if point is None else ".", n)
            elif point != comma:
                ambiguous = ambiguous or f"{cell} on line {n} can be {point:g} or {comma:g}"
    advice = 'Say "decimal point" or "decimal comma".'
    if len(shown) == 2:
        raise Unreadable(
            f"Line {shown['.']} has a decimal point, and line {shown[',']} a decimal comma. {advice}"
        )
    if ambiguous and not shown and separator != ",":
        raise Unreadable(f"{ambiguous}. {advice}")
    return next(iter(shown), ".")


def _cell(text: str, decimal: str) -> Cell:
    number = _number(text, decimal)
    return text or None if number is None else number


def _number(text: str, decimal: str) -> int | float | None:
    """None for anything else, such as a date, a code with a leading zero, or more digits than Excel keeps."""
    text = re.sub(r"^\((.*)\)$", r"-\1", _CURRENCY.sub("", text).strip()).replace("−", "-")
    group = "[,' \u00a0\u202f]" if decimal == "." else "[.' \u00a0\u202f]"
    whole = rf"0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:{group}\d{{3}}){{1,4}}"
    if not (match := re.fullmatch(rf"([+-]?) ?({whole})(?:[{decimal}](\d+))?", text, re.A)):
        return None
    digits = match[1] + re.sub(r"\D", "", match[2])
    return float(f"{digits}.{match[3]}") if match[3] else int(digits)
