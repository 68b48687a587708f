from bot.demo.scene import Scene
from bot.demo.standins.model import call
from bot.demo.tasks import Asked, Task, not_run, publish


def list_contents(_: Asked) -> Task:
    if why := not_run((yield call("bash", command="git ls-tree --name-only HEAD > CONTENTS.txt"))):
        return why
    return (yield from publish("List the project's contents", "`CONTENTS.txt` lists the top level."))


SCENE = Scene(
    "Open a pull request",
    "Adds one file to the copy of your project, and asks once.",
    "Add a file that lists the top level of this project, and open a pull request.",
    list_contents,
    project="own",
)
