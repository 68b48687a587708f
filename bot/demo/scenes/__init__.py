"""What the playground suggests. A scene is one file here, and its line in `SCENES`."""

from bot.demo.scenes import contents, dangerous, discount, workbook

SCENES = (
    discount.SCENE,
    contents.SCENE,
    dangerous.SCENE,
    workbook.SCENE,
)
