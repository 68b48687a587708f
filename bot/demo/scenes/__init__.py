"""What the playground suggests. A scene is one file here, and its line in `SCENES`."""

from bot.demo.scenes import (
    contents,
    dangerous,
    discount,
    environment,
    issue,
    prices,
    review,
    shipping,
    workbook,
)

SCENES = (
    discount.SCENE,
    issue.SCENE,
    review.SCENE,
    shipping.SCENE,
    prices.SCENE,
    environment.FIRST,
    environment.SECOND,
    contents.SCENE,
    dangerous.SCENE,
    workbook.SCENE,
)
