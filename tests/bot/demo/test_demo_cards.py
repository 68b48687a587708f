"""The playground's scenes about cards, in Chromium. Screenshots are left in pytest's temporary folder."""

import pytest
from playwright.async_api import expect

from tests.bot.demo import test_demo_page
from tests.bot.demo.test_demo_page import demo, on_a_phone, press, write

pytestmark = [*test_demo_page.pytestmark, pytest.mark.thorough]

SIXTEEN_FILES = (
    "run: seq 900 > uv.lock; echo 'FROM python' > Dockerfile; sed -i s/600/601/ tests/test_cart.py; "
    "for n in $(seq 13); do seq -f 'LIMIT = %g' $((n * 9)) > shop/region_$n.py; done"
)


async def test_a_false_claim_a_request_for_changes_a_question_and_a_large_card(tmp_path):
    async with demo(tmp_path) as page:
        waiting = page.locator(".message.waiting")
        await page.set_viewport_size({"width": 1360, "height": 1190})
        await press(page, "Catch a false claim")
        await expect(waiting).to_contain_text("Checks passed on this commit")
        await expect(page.locator(".sayso_notice")).to_contain_text("failed on the proposed commit")
        await page.screenshot(path=tmp_path / "proof.png")  # docs/demo.png
        await waiting.get_by_role("button", name="Request changes").click()
        await page.get_by_label("What should change?").fill("Name the <threshold>")
        await page.screenshot(path=tmp_path / "form.png")
        await page.get_by_role("dialog").get_by_role("button", name="Send").click()
        await waiting.get_by_role("button", name="Since the last card").click()
        await expect(page.get_by_role("dialog")).to_contain_text("+Name the <threshold>")
        await page.get_by_role("dialog").get_by_role("button", name="Close").click()

        await press(page, "New thread")
        await press(page, "Answer a question")
        await expect(waiting).to_contain_text("How should a price")
        await page.screenshot(path=tmp_path / "question.png")
        await waiting.get_by_role("button", name="12,50 €").click()
        await expect(waiting).to_contain_text("writes 1250 cents as 12,50 €")

        await press(page, "New thread")
        await write(page, SIXTEEN_FILES)
        await page.locator(".sayso_reply").get_by_role("button", name="Publish").click()
        await expect(waiting).to_contain_text("16 files")
        await on_a_phone(page, tmp_path / "sixteen.png")
        await page.set_viewport_size({"width": 375, "height": 1130})
        await waiting.screenshot(path=tmp_path / "sixteen-whole.png")
        await press(page, "Review diff")
        await expect(page.get_by_role("dialog")).to_contain_text("+FROM python")
        await page.screenshot(path=tmp_path / "diff.png")
