import re

from bot.demo.playground import Playground
from bot.demo.sample import CLEO
from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Task, not_run

REQUEST = r"\breview \S+/pull/(\d+)"
PATH = "shop/tax.py"
CODE = "def with_tax(cents, percent):\n    return cents + cents // 100 * percent\n"
TRY_IT = "python3 -c 'from shop.tax import with_tax; print(with_tax(199, 10))'"
FINDING = "`with_tax(199, 10)` gives 209, not 218: it drops the cents before it takes the percentage."
SUGGESTION = "Multiply first.\n```suggestion\n    return cents + cents * percent // 100\n```"


async def open_from_a_fork(playground: Playground) -> str:
    pull = await playground.repo.add_pull(
        {PATH: CODE}, branch="tax", title="Add sales tax", body="Rounds down.", author=CLEO.login, fork=True
    )
    return pull.url


def review(asked: Asked) -> Task:
    number = int(re.findall(REQUEST, asked.text, re.I)[0])
    yield call("checkout", target=f"#{number}")
    if (yield call("bash", command=TRY_IT)).strip() != "209":
        return "That is not the pull request that my script knows how to review."
    comments = [{"path": PATH, "line": 2, "body": SUGGESTION}]
    result = yield call("review", number=number, body=FINDING, comments=comments)
    posted = result if result.startswith("Posted") else "I could not post the review."
    return f"I ran it. {FINDING}\n\n{not_run(result, 'my review') or posted}"


SCENE = Scene(
    "Review a pull request",
    "Checks out a fork, runs it, and asks once before it posts a suggestion.",
    "Review {}",
    review,
    prepare=open_from_a_fork,
    pattern=REQUEST,
)
