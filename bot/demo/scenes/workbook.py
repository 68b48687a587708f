import re
from pathlib import PurePosixPath

from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Task, not_run, quoted

SALES = b"""\
Region,January,February,March
North,1200,1350,1610
South,980,1040,990
East,1430,1380,1720
West,760,905,1115
"""
# It runs in the sandbox, after a line that sets its first names. Each line that it prints starts with "> ".
PROGRAM = """\
import runpy
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font

reader = runpy.run_path(f"{skill}/read_csv.py")
try:
    heading, rows, notes = reader["read_csv"](source, **options)
except reader["Unreadable"] as error:
    raise SystemExit(f"> {error}")
book = Workbook()
sheet = book.active
for number, row in enumerate([heading, *rows], 1):
    for place, value in enumerate(row, 1):
        cell = sheet.cell(number, place, value)
        if isinstance(value, str):
            cell.data_type = "s"  # text that starts with = stays text
totals = []
for column in sheet.iter_cols(min_row=2):
    letter = column[0].column_letter
    sheet.column_dimensions[letter].width = 14
    kinds = {type(each.value) for each in column}
    numeric = kinds & {int, float} and str not in kinds
    totals.append(f"=SUM({letter}2:{letter}{len(rows) + 1})" if numeric else None)
sheet.append([totals[0] or "Total", *totals[1:]])
for each in (*sheet[1], *sheet[sheet.max_row]):
    each.font = Font(bold=True)
book.save(target)
runpy.run_path(f"{skill}/recalculate.py")["main"](target)
computed = load_workbook(target, data_only=True).active[len(rows) + 2]
sums = [f"{name}: {sum_} is {each.value:.15g}" for name, sum_, each in zip(heading, totals, computed) if sum_]
for line in [*(sums or ["No column holds only numbers, so there is no total."]), *notes][:30]:
    print(">", " ".join(line.split()))
"""


def make_workbook(asked: Asked) -> Task:
    if not (tables := [path for path in asked.files if path.lower().endswith((".csv", ".tsv", ".txt"))]):
        return "This thread has no CSV file. Attach one, and ask again."
    source = PurePosixPath(tables[-1])
    target = str(source.with_suffix(".xlsx"))
    if not (skill := re.search(r'"(/.*)/recalculate\.py"', (yield call("use_skill", name="xlsx")))):
        return "I could not load the xlsx skill."
    names = (str(source), target, skill[1], _options(asked.text))
    output = yield call("python", code=f"source, target, skill, options = {names!r}\n{PROGRAM}")
    if why := not_run(output):
        return why
    report = "\n".join(re.findall(r"(?m)^> (.*)", output))
    if "[Exit code" in output or not report:
        return quoted(
            f"I made no workbook of `{source.name}`.", report or "The program that writes it failed."
        )
    if not (yield call("attach", path=target)).startswith("Sent"):
        return "I made the workbook, but could not send it."
    return quoted(
        f"Here is `{source.name}` as a workbook. Its totals are formulas, computed in the sandbox:", report
    )


def _options(text: str) -> dict[str, str]:
    options = {}
    if encoding := re.search(r"(?i)(?:windows-?|cp)125[0-8]|latin-?1\b|utf-?16", text):
        options["encoding"] = re.sub(r"(?i)windows-?", "cp", encoding[0])
    if mark := re.search(r"(?i)decimal (point|comma)", text):
        options["decimal"] = "." if mark[1].lower() == "point" else ","
    return options


SCENE = Scene(
    "Turn a CSV into a workbook",
    "A file goes in, and one with computed formulas comes back.",
    "Turn this CSV into a workbook with totals.",
    make_workbook,
    files={"sales.csv": SALES},
    pattern=r"workbook|spreadsheet|excel|xlsx|decimal (point|comma)|windows-?125\d|utf-?16",
    project="any",
)
