"""The demo's sample people, project and data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    role: str
    """On the repository."""

    @property
    def login(self) -> str:
        return self.name.lower()


ADA = Person("U0ADA", "Ada", "write")
BEN = Person("U0BEN", "Ben", "write")
CLEO = Person("U0CLEO", "Cleo", "read")
PEOPLE = (ADA, BEN, CLEO)
MONITOR = "U0MONITOR"
CHANNEL = "C0DEV"

CHANGELOG = "# Changes\n\n- Carts and discounts.\n"
README = "# shop\n\nA sample project. Prices are in cents. Test it with `python3 -m unittest`.\n"
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "CHANGELOG.md": CHANGELOG,
    "README.md": README,
    "shop/__init__.py": "",
    "shop/cart.py": '''\
"""A cart is a list of (price, quantity) lines."""


def total(lines):
    return sum(price * quantity for price, quantity in lines)


def average_price(lines):
    count = sum(quantity for _, quantity in lines)
    return total(lines) // count
''',
    "shop/discount.py": '''\
def discounted(cents, percent):
    """The price after a discount, rounded down."""
    return cents - percent
''',
    "tests/__init__.py": "",
    "tests/test_cart.py": """\
import unittest

from shop.cart import average_price, total


class CartTest(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([(250, 2), (100, 1)]), 600)

    def test_average_price(self):
        self.assertEqual(average_price([(250, 2), (100, 1)]), 200)
""",
    "tests/test_discount.py": """\
import unittest

from shop.discount import discounted


class DiscountTest(unittest.TestCase):
    def test_ten_percent_off(self):
        self.assertEqual(discounted(5000, 10), 4500)

    def test_no_discount(self):
        self.assertEqual(discounted(5000, 0), 5000)
""",
}
