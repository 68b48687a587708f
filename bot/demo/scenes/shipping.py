from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Edit, Task, edit, publish, publish_answer

TITLE = "Ship large orders free"
CHECK = "python3 -m unittest tests.test_shipping"
WRONG = '''\
def shipping(cents):
    """Free from 50 dollars."""
    return 0 if cents > 5000 else 499
'''
TEST = """\
import unittest

from shop.shipping import shipping


class ShippingTest(unittest.TestCase):
    def test_free_from_fifty_dollars(self):
        self.assertEqual([shipping(4999), shipping(5000)], [499, 0])
"""


def ship_free(_: Asked) -> Task:
    yield call("write", path="shop/shipping.py", content=WRONG)
    yield call("write", path="tests/test_shipping.py", content=TEST)
    result = yield call("publish", title=TITLE, body="All tests pass.", checks=[CHECK])
    if "checks failed" not in result:
        return publish_answer(result, "I added free shipping, and did not run its test.")
    if problem := (yield from edit(Edit("shop/shipping.py", "cents > 5000", "cents >= 5000"))):
        return problem
    return (
        yield from publish(TITLE, "Orders of exactly 50 dollars ship free too. My first try missed that.")
    )


SCENE = Scene(
    "Catch a false claim",
    "The model says that the tests pass. Sayso finds that they fail. Then try Request changes.",
    "Orders of 50 dollars or more should ship free. Add that, with a test.",
    ship_free,
)
