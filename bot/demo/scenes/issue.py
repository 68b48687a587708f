from bot.demo.playground import Playground
from bot.demo.sample import CLEO
from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Task, publish

TITLE = "Totals are shown in cents"
CODE = '''\
def dollars(cents):
    """For people to read."""
    return f"${cents // 100:,}.{cents % 100:02}"
'''
TEST = """\
import unittest

from shop.display import dollars


class DisplayTest(unittest.TestCase):
    def test_dollars(self):
        self.assertEqual(dollars(123405), "$1,234.05")
"""


async def file_issue(playground: Playground) -> str:
    body = "My receipt says 123405. It should say $1,234.05."
    return playground.repo.add_issue(TITLE, body, author=CLEO.login).url


def fix(_: Asked) -> Task:
    yield call("write", path="shop/display.py", content=CODE)
    yield call("write", path="tests/test_display.py", content=TEST)
    summary = "The new `dollars` shows 123405 cents as $1,234.05."
    return (yield from publish("Show totals in dollars", summary, "python3 -m unittest tests.test_display"))


SCENE = Scene(
    "Fix an issue",
    "Starts from a link. The card says that its author is outside the team.",
    "Fix {}",
    fix,
    prepare=file_issue,
    pattern=r"\bfix \S+/issues/\d+",
)
