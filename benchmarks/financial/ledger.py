"""A made-up company's sales, as they truly were. Expected values come from here, never from a workbook."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

YEAR = 2025
SEED = 1  # the ledger that a model is given
OTHER_SEED = 2  # a ledger that only its finished script sees
REGIONS = {"North": 1.3, "South": 0.8, "East": 1.0, "West": 1.1}  # relative size
PRODUCTS = {"Tents": 0.62, "Packs": 0.55, "Stoves": 0.48}  # cost as a share of revenue
SEASON = (0.7, 0.75, 0.9, 1.1, 1.3, 1.4, 1.35, 1.15, 0.95, 0.8, 0.85, 1.0)


@dataclass(frozen=True)
class Sale:
    """An invoice, or with negative amounts a credit note. Money is in cents."""

    number: str
    day: date
    region: str
    product: str
    revenue: int
    cost: int


def sales(seed: int = SEED) -> list[Sale]:
    """The year's sales, by date."""
    chance = random.Random(seed)
    drafts = []
    for month, season in enumerate(SEASON, 1):
        for region, size in REGIONS.items():
            for product, cost_share in PRODUCTS.items():
                for sign in (1, 1, -0.3) if chance.random() < 0.2 else (1, 1):
                    revenue = round(sign * 4_000_000 * season * size * chance.uniform(0.6, 1.4))
                    cost = round(revenue * cost_share * chance.uniform(0.9, 1.1))
                    day = date(YEAR, month, 1) + timedelta(chance.randrange(28))
                    drafts.append((day, region, product, revenue, cost))
    return [Sale(f"D-{10_001 + index}", *draft) for index, draft in enumerate(sorted(drafts))]


def revenue(some: Iterable[Sale]) -> float:
    return sum(sale.revenue for sale in some) / 100


def cost(some: Iterable[Sale]) -> float:
    return sum(sale.cost for sale in some) / 100


def monthly_revenue(ledger: Sequence[Sale], region: str) -> list[float]:
    return [
        revenue(sale for sale in ledger if (sale.region, sale.day.month) == (region, month))
        for month in range(1, 13)
    ]


def quarterly_revenue(ledger: Sequence[Sale], product: str) -> list[float]:
    return [revenue(sale for sale in quarter if sale.product == product) for quarter in _quarters(ledger)]


def quarterly_margin(ledger: Sequence[Sale]) -> list[float]:
    """In percent."""
    return [100 * (1 - cost(quarter) / revenue(quarter)) for quarter in _quarters(ledger)]


def _quarters(ledger: Sequence[Sale]) -> list[list[Sale]]:
    return [[sale for sale in ledger if (sale.day.month - 1) // 3 == quarter] for quarter in range(4)]
