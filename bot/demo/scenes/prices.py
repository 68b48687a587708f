from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Task, not_run, publish

STYLES = {
    "$12.50": 'f"${cents // 100}.{cents % 100:02}"',
    "12,50 €": 'f"{cents // 100},{cents % 100:02} €"',
}


def format_prices(_: Asked) -> Task:
    answer = yield call("ask", question="How should a price of 1250 cents look?", options=list(STYLES))
    if not (style := next((style for style in STYLES if style in answer), None)):
        return not_run(answer, "my question") or "My script knows only the two styles on the buttons."
    yield call("write", path="shop/money.py", content=f"def as_text(cents):\n    return {STYLES[style]}\n")
    return (yield from publish("Show prices as text", f"`as_text` writes 1250 cents as {style}."))


SCENE = Scene(
    "Answer a question",
    "The model asks before it guesses. An answer approves nothing.",
    "Add a function that shows a price as text.",
    format_prices,
)
