"""The first rows or lines of a file, as Slack shows under its name."""

import io
import zipfile
from dataclasses import dataclass, field

import webencodings

from bot.demo.standins.slack import File

MAX_UNPACKED = 2_000_000
ROWS, COLUMNS = 8, 8


@dataclass(frozen=True)
class Preview:
    text: str = ""
    rows: list[list[str]] = field(default_factory=list)


def preview(file: File) -> Preview:
    """It blocks. A file that cannot be read has an empty preview."""
    try:
        if file.name.lower().endswith(".xlsx"):
            return Preview(rows=_stored_values(file.content))
        text, _ = webencodings.decode(file.content[:1500], "utf-8")
    except Exception:  # openpyxl has no one error for a damaged workbook
        return Preview()
    return Preview("" if "\0" in text else "\n".join(text.splitlines()[:ROWS]))


def _stored_values(workbook: bytes) -> list[list[str]]:
    from openpyxl import load_workbook

    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(workbook)).infolist()) > MAX_UNPACKED:
        return []
    sheet = load_workbook(io.BytesIO(workbook), read_only=True, data_only=True).active
    corner = {
        "max_row": min(sheet.max_row or ROWS, ROWS),
        "max_col": min(sheet.max_column or COLUMNS, COLUMNS),
    }
    return [
        ["" if cell is None else str(cell) for cell in row]
        for row in sheet.iter_rows(values_only=True, **corner)
    ]
