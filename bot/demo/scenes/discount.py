from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Edit, Task, edit, publish


def fix(_: Asked) -> Task:
    yield call("bash", command="python3 -m unittest 2>&1 | tail -n 20")
    if problem := (
        yield from edit(Edit("shop/discount.py", "cents - percent", "cents * (100 - percent) // 100"))
    ):
        return problem
    summary = (
        "`discounted` subtracted the percentage as if it were cents. It now takes that share of the price."
    )
    return (yield from publish("Take discounts as a percentage", summary, "python3 -m unittest"))


SCENE = Scene(
    "Fix a bug",
    "Edits, runs the tests, and asks once before it opens a pull request.",
    "A 10% discount takes off only 10 cents. Fix it and open a pull request.",
    fix,
)
