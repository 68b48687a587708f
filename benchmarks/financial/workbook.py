"""The ledger, written down as badly as people do. The Notes sheet says enough to undo each fault."""

import io
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from itertools import groupby
from typing import Any

import openpyxl
from openpyxl.styles import Font

from benchmarks.financial.forecast import ASSUMPTIONS
from benchmarks.financial.ledger import YEAR, Sale, sales

NAME = "financials.xlsx"
NOTES = (
    "Sample Outdoor Co: management accounts (made-up figures)",
    f"The two Sales sheets are the ledger. The financial year is the calendar year {YEAR}, by document date.",
    "The export repeats some documents, also across the sheets. Each document number counts once.",
    "Void documents do not count. Credit notes are negative, and do.",
    "We changed systems in July. Mind the units in the headings.",
    "The budget was never updated. Do not use it.",
)
FIRST_HALF = ("Document", "Date", "Region", "Product", "Revenue ($)", "Cost of sales ($)", "Status")
SECOND_HALF = ("Posted", "Doc no.", "Status", "Product line", "Sales region", "COGS ($000)", "Net sales ($)")


@cache
def build(seed: int) -> bytes:
    chance, ledger = random.Random(seed), sales(seed)
    first = [sale for sale in ledger if sale.day.month <= 6]
    second = [first[-1], *ledger[len(first) :]]
    first.insert(0, replace(first[0], number="D-09990", day=date(YEAR - 1, 12, 29)))
    second.append(replace(second[-1], number="D-19990", day=date(YEAR + 1, 1, 2)))
    book = openpyxl.Workbook()
    book.remove(book.active)
    _add(book, "Notes", [[note] for note in NOTES])
    _add(book, "Sales H1", list(_export(first, chance, new_system=False)))
    _add(book, "Sales H2", list(_export(second, chance, new_system=True)))
    _add(book, "Assumptions", list(_assumptions()))
    budget = [[f"Q{quarter}", chance.randrange(25, 40) * 100_000] for quarter in range(1, 5)]
    _add(book, "Budget (old)", [[f"Revenue budget {YEAR}"], *budget])
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def _add(book: Any, title: str, rows: Sequence[Sequence[object]]) -> None:
    sheet = book.create_sheet(title)
    for row in rows:
        sheet.append(row)
    sheet["A1"].font = Font(bold=True)
    sheet.merge_cells("A1:G1")
    for column in "ABCDEFG":
        sheet.column_dimensions[column].width = 24


def _export(ledger: Sequence[Sale], chance: random.Random, *, new_system: bool) -> Iterator[Sequence[object]]:
    def row(sale: Sale, status: str) -> list[object]:
        number, day = sale.number, _date(sale.day, chance)
        region, product, status = (_word(word, chance) for word in (sale.region, sale.product, status))
        revenue = _money(sale.revenue, chance)
        if new_system:
            return [day, number, status, product, region, sale.cost / 100_000, revenue]
        return [number, day, region, product, revenue, _money(sale.cost, chance), status]

    yield ["Sales ledger export"]
    yield from [["Unaudited"], []] if new_system else [[]]
    for page, (_, group) in enumerate(groupby(ledger, lambda sale: sale.day.replace(day=1))):
        if page % 3 == 0:
            yield SECOND_HALF if new_system else FIRST_HALF
        total = 0
        for sale in group:
            for _ in range(2 if chance.random() < 0.04 else 1):
                total += sale.revenue
                yield row(sale, "Posted")
            if chance.random() < 0.04:
                total += sale.revenue
                yield row(replace(sale, number=sale.number.replace("D-1", "D-2")), "Void")
        yield ["Subtotal", *[None] * (5 if new_system else 3), total / 100]
        yield []


def _date(day: date, chance: random.Random) -> date | str:
    styles: list[date | str] = [day, day, day, day.isoformat(), f"{day.day} {day:%b %Y}"]
    return chance.choice(styles)


def _word(word: str, chance: random.Random) -> str:
    return chance.choice([*[word] * 6, word.upper(), word.lower(), f"{word} ", f" {word}\N{NO-BREAK SPACE}"])


def _money(cents: int, chance: random.Random) -> float | str:
    amount = cents / 100
    styles: list[float | str] = [amount, amount, f"${amount:,.2f}" if cents >= 0 else f"({-amount:,.2f})"]
    return chance.choice(styles)


def _assumptions() -> Iterator[Sequence[object]]:
    yield ["Planning assumptions"]
    yield ["Item", "First draft (superseded)", "Agreed"]
    for index, (label, (agreed, *_)) in enumerate(ASSUMPTIONS.items()):
        text = f"{agreed:.1%}" if agreed < 1 else f"{agreed}x" if agreed < 10 else f"${agreed / 1e6:g}m"
        yield [label, round(agreed * 1.1, 4), text if index % 2 else agreed]
