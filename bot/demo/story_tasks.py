"""The story's requests, and the scripted model's part in each."""

import re
from collections.abc import Callable, Mapping

from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Edit, Task, edit, not_run, publish

ALERT = "Look into this alert, fix it and open a pull request."
# These begin the requests that watching makes.
CHECK = "Fix the failed checks"
REVIEW = "Address the review"
CONFLICT = "Resolve the conflict"

CART, CART_TEST = "shop/cart.py", "tests/test_cart.py"
CART_TESTS = "python3 -m unittest tests.test_cart"


def fix_empty_cart(_: Asked) -> Task:
    test = "    def test_empty_cart(self):\n        self.assertEqual(average_price([]), 0)\n\n"
    if problem := (
        yield from edit(
            Edit(
                CART,
                "lines)\n    return total(",
                "lines)\n    if not count:\n        return 0\n    return total(",
            ),
            Edit(CART_TEST, "    def test_average_price", f"{test}    def test_average_price"),
        )
    ):
        return problem
    summary = "`average_price` divided by zero for an empty cart. It now returns 0, and a test covers that."
    return (yield from publish("Handle an empty cart", summary, CART_TESTS))


def fix_check(_: Asked) -> Task:
    if "CHANGELOG.md" not in (yield call("ci_logs")):
        return "I found no failed check that my script knows how to fix."
    if problem := (
        yield from edit(Edit("CHANGELOG.md", "- Carts", "- An empty cart no longer fails.\n- Carts"))
    ):
        return problem
    return (yield from publish("Add the fix to the changelog", "The check wanted a line in `CHANGELOG.md`."))


def address_review(_: Asked) -> Task:
    if "None" not in (feedback := (yield call("pr_feedback"))):
        return "I found no review that my script knows how to address."
    if problem := (
        yield from edit(
            Edit(CART, "return 0", "return None"),
            Edit(CART_TEST, "assertEqual(average_price([]), 0)", "assertIsNone(average_price([]))"),
        )
    ):
        return problem
    summary = "An empty cart's average price is now `None`, as the review asked."
    outcome = yield from publish("Return None for an empty cart", summary, CART_TESTS)
    if not outcome.startswith(summary):
        return outcome
    comment = re.findall(r"shop/cart\.py.*reply_to=(\d+)", feedback)
    place = {"reply_to": int(comment[-1])} if comment else {}
    result = yield call("comment", body="Agreed: it returns `None` now, and the test says so.", **place)
    answered = "I answered the review." if result.startswith("Posted") else "I could not answer the review."
    return f"{outcome}\n\n{not_run(result, 'my answer to the review') or answered}"


def resolve_conflict(_: Asked) -> Task:
    yield call("sync")
    if "CHANGELOG.md" in (yield call("grep", pattern="^<{7} ")):
        yield call("bash", command="sed -i -E '/^(<{7}|={7}|>{7}|\\|{7})/d' CHANGELOG.md")
    changelog = yield call("bash", command="cat CHANGELOG.md")
    if "no longer fails" not in changelog or "Prices are documented" not in changelog:
        return "I found no conflict that my script knows how to resolve."
    summary = "Both sides added a line to `CHANGELOG.md`. I merged `main` and kept both."
    return (yield from publish("Merge main", summary, CART_TESTS))


TASKS: Mapping[str, Callable[[Asked], Task]] = {
    ALERT: fix_empty_cart,
    CHECK: fix_check,
    REVIEW: address_review,
    CONFLICT: resolve_conflict,
}
