from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Task, not_run, quoted

# The sample project has no dependencies and the demo has no network, so the recipe is a small one.
SETUP = "python3 -m venv --without-pip .venv &&\ndate -u '+%H:%M:%S UTC' > .venv/built-at"
LOOK = "cat .venv/built-at && command -v python3"


def set_up(_: Asked) -> Task:
    result = yield call("prepare", setup=SETUP, setup_inputs=["requirements.txt"])
    if why := not_run(result, "the set-up"):
        return why
    if "exit code" in result or "could not" in result:
        return "The set-up failed, so there is no environment yet."
    seen = yield call("bash", command=LOOK)
    return quoted("The environment is set up, and cached for every thread. It was built at:", seen)


def reuse(_: Asked) -> Task:
    seen = yield call("bash", command=LOOK)
    if "UTC" not in seen:
        return "This repository has no environment yet. Play *Set up the environment* first."
    return quoted(
        "This thread had the environment at once, with no card. It is a copy of the one built at:", seen
    )


FIRST = Scene(
    "Set up the environment",
    "One card approves a recipe for the whole repository. Its result is cached.",
    "Set up a virtual environment for this project.",
    set_up,
)
SECOND = Scene(
    "Reuse it in a second thread",
    "It starts from the cache: no card, and no wait.",
    "Is the environment ready in this thread too?",
    reuse,
)
