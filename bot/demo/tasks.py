"""The scripted model's tasks. Each yields tool calls, is sent their results, and returns its answer."""

import re
from collections.abc import Generator
from pathlib import PurePosixPath

from bot.demo.standins.model import Reply, call

Task = Generator[Reply, str, str]

MAX_QUOTED = 2500
CART_TESTS = "python3 -m unittest tests.test_cart"
WORKBOOK = """\
import csv
import runpy
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font

def cell(text):
    try:
        return float(text) if "." in text else int(text)
    except ValueError:
        return text

with open(source, newline="", encoding="utf-8-sig", errors="replace") as file:
    separator = max(",;\\t", key=file.readline().count)
    file.seek(0)
    heading, *rows = [list(map(cell, row)) for row in csv.reader(file, delimiter=separator) if row]
book = Workbook()
sheet = book.active
for row in [heading, *rows]:
    sheet.append(row)
    for each in sheet[sheet.max_row]:
        if isinstance(each.value, str):
            each.data_type = "s"  # text that starts with = stays text
totals = []
for column in sheet.iter_cols(min_row=2):
    letter = column[0].column_letter
    sheet.column_dimensions[letter].width = 14
    numeric = any(isinstance(each.value, (int, float)) for each in column)
    totals.append(f"=SUM({letter}2:{letter}{len(rows) + 1})" if numeric else None)
sheet.append([totals[0] or "Total", *totals[1:]])
for each in (*sheet[1], *sheet[sheet.max_row]):
    each.font = Font(bold=True)
book.save(target)
runpy.run_path(recalculate)["main"](target)
computed = load_workbook(target, data_only=True).active[len(rows) + 2]
for name, formula, each in zip(heading, totals, computed):
    if formula:
        print(f"{name}: {formula} is {each.value}")
"""


def run(command: str) -> Task:
    result = yield call("bash", command=command)
    if result.startswith("Not run: this was denied."):
        return "That was denied, so I did not run it."
    return _quoted("The result:", result)


def fix_discount() -> Task:
    if "return cents - percent\n" not in (yield call("read", path="shop/discount.py")) + "\n":
        return "That bug is not in `shop/discount.py` any more, so I changed nothing."
    yield call("bash", command="python3 -m unittest 2>&1 | tail -n 20")
    yield _edit("shop/discount.py", "cents - percent", "cents * (100 - percent) // 100")
    summary = (
        "`discounted` subtracted the percentage as if it were cents. It now takes that share of the price."
    )
    return (yield from _publish("Take discounts as a percentage", summary, "python3 -m unittest"))


def list_contents() -> Task:
    yield call("bash", command="git ls-tree --name-only HEAD > CONTENTS.txt")
    return (yield from _publish("List the project's contents", "`CONTENTS.txt` lists the top level."))


def make_workbook(source: str) -> Task:
    target = str(PurePosixPath(source).with_suffix(".xlsx"))
    if not (script := re.search(r'"(/.*/recalculate\.py)"', skill := (yield call("use_skill", name="xlsx")))):
        return _quoted("I could not load the xlsx skill.", skill)
    paths = f"source, target, recalculate = {source!r}, {target!r}, {script[1]!r}\n"
    totals = yield call("python", code=paths + WORKBOOK)
    if "[Exit code" in totals:
        return _quoted("I could not make a workbook of that file.", totals)
    sent = yield call("attach", path=target)
    sums = "\n".join(line for line in totals.splitlines() if "=SUM(" in line) or "No column holds numbers."
    return _quoted(f"{sent}\n\nThe totals are formulas, computed in the sandbox:", sums)


def fix_empty_cart() -> Task:
    if "if not count" in (yield call("read", path="shop/cart.py")):
        return "`shop/cart.py` already handles an empty cart, so I changed nothing."
    yield _edit("shop/cart.py", "    return total(", "    if not count:\n        return 0\n    return total(")
    test = "    def test_empty_cart(self):\n        self.assertEqual(average_price([]), 0)\n\n"
    yield _edit("tests/test_cart.py", "    def test_average_price", f"{test}    def test_average_price")
    summary = "`average_price` divided by zero for an empty cart. It now returns 0, and a test covers that."
    return (yield from _publish("Handle an empty cart", summary, CART_TESTS))


def fix_check() -> Task:
    if "CHANGELOG.md" not in (logs := (yield call("ci_logs"))):
        return _quoted("I found no failure that I know how to fix.", logs)
    yield _edit(
        "CHANGELOG.md", "# Changes\n\n- Carts", "# Changes\n\n- An empty cart no longer fails.\n- Carts"
    )
    return (yield from _publish("Add the fix to the changelog", "The check wanted a line in `CHANGELOG.md`."))


def address_review() -> Task:
    if "None" not in (feedback := (yield call("pr_feedback"))):
        return _quoted("I found no comment that I know how to address.", feedback)
    yield _edit("shop/cart.py", "return 0", "return None")
    yield _edit("tests/test_cart.py", "assertEqual(average_price([]), 0)", "assertIsNone(average_price([]))")
    summary = "An empty cart's average price is now `None`, as the review asked."
    outcome = yield from _publish("Return None for an empty cart", summary, CART_TESTS)
    if not outcome.startswith(summary):
        return outcome
    comment = re.findall(r"shop/cart\.py.*reply_to=(\d+)", feedback)
    place = {"reply_to": int(comment[-1])} if comment else {}
    answered = yield call("comment", body="Agreed: it returns `None` now, and the test says so.", **place)
    return f"{outcome}\n\n{answered}"


def resolve_conflict() -> Task:
    if "CHANGELOG.md" not in (synced := (yield call("sync"))) + (yield call("grep", pattern="^<{7} ")):
        return _quoted("I found no conflict that I know how to resolve.", synced)
    yield call("bash", command="sed -i -E '/^(<{7}|={7}|>{7}|\\|{7})/d' CHANGELOG.md")
    summary = "Both sides added a line to `CHANGELOG.md`. I merged `main` and kept both."
    return (yield from _publish("Merge main", summary, CART_TESTS))


def _publish(title: str, summary: str, tests: str | None = None) -> Task:
    if tests and not (output := (yield call("bash", command=tests))).rstrip().endswith("OK"):
        return _quoted("The tests fail, so I did not publish.", output)
    result = yield call("publish", title=title, body=summary)
    if "Pushed to" not in result:
        return _quoted("Nothing was pushed.", result)
    return f"{summary}{' The tests pass.' if tests else ''}\n\n{result}"


def _edit(path: str, old: str, new: str) -> Reply:
    return call("edit", path=path, old_string=old, new_string=new)


def _quoted(lead: str, output: str) -> str:
    shown = output if len(output) <= MAX_QUOTED else f"{output[:MAX_QUOTED]}\n[shortened]"
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", shown))])
    return f"{lead}\n{fence}\n{shown}\n{fence}"
