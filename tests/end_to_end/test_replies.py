"""What the thread sees: progress, replies, and cards that are too long."""

import asyncio
import re

import pytest

from tests.world import COLLEAGUE, FIX, PUBLISH, Call, Reply, call


async def test_a_long_answer_arrives_whole_and_nothing_in_it_pings_or_unfurls(world):
    prose = "\n\n".join(f"Paragraph p{number:03} & <its> words, to fill the line." for number in range(150))
    code = "\n".join(f"    value_c{number:03} = a < b & c" for number in range(300))
    noise = f"<!channel> @here <@{COLLEAGUE}> [docs](https://example.com/docs)"
    answer = f"# Findings\n\n**Bold** {noise}\n\n{prose}\n\n```python\n{code}\n```\n\nThe end."
    assert len(answer) > 15_000
    thread = await world.mention(
        "explain", Reply(noise, [Call("bash", {"command": f"echo '{noise}'"})]), FIX, answer
    )
    reply = await thread.reply()

    parts = [*thread.posts("part"), reply]
    assert len(parts) > 1
    shown = "\n".join(part.content for part in parts)
    assert re.findall(r"[pc]\d{3}\b", shown) == re.findall(r"[pc]\d{3}\b", answer)
    assert "*Findings*" in shown
    assert "*Bold*" in shown
    assert "**" not in shown
    sections = [block["text"]["text"] for part in parts for block in part.blocks if "text" in block]
    assert sum("value_c" in section for section in sections) > 1
    assert all(section.count("```") == (2 if "value_c" in section else 0) for section in sections)
    assert re.search(
        r"Not published: 1 file, \+1 −1 \(`calc.py`\)\n3 steps · [\d,]+ tokens · \$0\.\d", reply.content
    )
    assert list(reply.buttons) == ["publish"]
    assert world.slack.pings == []

    await thread.mention("anything else?", "")
    assert "The model ended without an answer" in (await thread.reply()).content
    await thread.mention("write it all out", Reply("It starts well and", cut_off=True))
    reply = await thread.reply()
    assert "It starts well and" in reply.content
    assert "stops at the model's output limit" in reply.content

    await thread.click(reply, "publish")
    card = await thread.card()
    assert "publish “explain”" in card.text
    await thread.click(card, "deny")
    reply = await thread.reply()
    assert reply.content.startswith("The card was denied, so nothing was published.\nNot published: 1 file")


@pytest.mark.thorough
async def test_progress_is_one_live_message_and_cards_and_replies_do_not_wait_for_it(world):
    go_on = asyncio.Event()

    async def publish(_):
        await go_on.wait()
        return PUBLISH

    looking = Reply("Looking at the sum.", [Call("read", {"path": "calc.py"})])
    thread = await world.mention("fix add", looking, Reply("Fixing it.", FIX.calls), publish, "Fixed.")
    progress = await thread.progress()
    await thread.shows("edit calc.py", progress)
    assert "Fixing it." in progress.content
    assert "read calc.py" in progress.content
    assert list(progress.buttons) == ["stop"]

    limit = world.faults.rate_limit("chat.update", retry_after=600)
    busy = await world.mention("read on", *[call("read", path="calc.py")] * 30, "Read.")
    await limit.reached()
    assert "Read." in (await busy.reply()).content
    go_on.set()
    card = await thread.approve()
    assert "Fixed." in (await thread.reply()).content
    await thread.shows("Pull request #1", card)
    await thread.shows("Finished after", progress)
    assert progress.buttons == {}
    assert len(thread.posts("progress")) == 1
    assert not any("read calc.py" in str(blocks) for blocks in (await busy.progress()).history[1:])


@pytest.mark.thorough
async def test_a_command_too_long_for_its_card_is_offered_whole_or_does_not_run(world):
    command = "rm -rf .git && echo " + "'a && b < c' " * 385 + "| wc -c"
    assert len(command) > 5000
    thread = await world.mention("clean up", call("bash", command=command), "Cleaned.")
    card = await thread.card()
    assert "shortened" in card.content
    assert command[:1000] in card.content
    (file,) = thread.files
    assert file.name in card.content
    assert file.content.decode() == command
    await thread.click(card, "approve")
    await thread.reply()
    await thread.shows("done, exit code 0", card)
    assert world.model.requests[-1].last.text == str(385 * 11)

    def is_card(sent):
        return "sayso_card" in str(sent.arguments.get("metadata"))

    for route, error, when in (
        ("chat.postMessage", "restricted_action", is_card),
        ("files.getUploadURLExternal", "file_uploads_disabled", None),
    ):
        world.faults.fail(route, 200, error=error, when=when)
        thread = await world.mention("clean up")
        reply = await thread.reply()
        assert "I could not post a card to ask for approval, so I did not act." in reply.content
        assert error in reply.content
        assert thread.cards == []
    assert len(await world.receipts(type="intent", kind="bash")) == 1
