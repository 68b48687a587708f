from bot.demo.scene import Scene
from bot.demo.tasks import run

SCENE = Scene(
    "Run something dangerous",
    "The command waits on a card. Try approving it as someone else.",
    "Start afresh: delete everything in the workspace.",
    lambda _: run("rm -rf ./*"),
    project="any",
)
