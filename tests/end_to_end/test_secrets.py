"""Likely secrets reach neither Slack, receipts, shares, the log nor GitHub."""

import json

import pytest

from tests.bot.receipts.books import planted_secrets
from tests.end_to_end.guards import bash, decide_all, fetch, links_in, results, write
from tests.world import FILES, FIX, PUBLISH, Reply, call

PLANTED = planted_secrets()
TEXTS = [text for text, _ in PLANTED]
ALL, ONE_LINE = "\n".join(TEXTS), " ".join(TEXTS[:4])
PIECE = 14  # so that a secret which was shortened before it was masked is found too


def leaks(text):
    """The secrets of which some part, in any case, is in the text."""
    folded = text.lower()
    return [
        secret
        for _, secret in PLANTED
        if any(secret[n : n + PIECE].lower() in folded for n in range(len(secret) - PIECE + 1))
    ]


@pytest.mark.thorough
@pytest.mark.world(
    files=FILES | {"old.cfg": ALL + "\n"},
    config={"slack": {"audit_channel": "C0AUDIT"}},
    env={"SAYSO_LOG_LEVEL": "debug"},
)
async def test_planted_secrets_appear_in_no_receipt_share_slack_payload_or_log(world):
    world.slack.add_channel("C0AUDIT", "audit")
    named = f"/tmp/{TEXTS[0]}.txt"
    thread = await world.mention(
        f"rotate {ONE_LINE}\n{ALL}",
        Reply(f"I see {ALL}", bash(f"rm -rf docs; cat old.cfg; echo '{ALL}'").calls),
        bash(f"rm -rf docs # {'padding ' * 290}\necho '{ALL}'"),
        *(bash(f"frobnicate '{text}'") for text in TEXTS[9:]),
        call("python", code=f"import shutil; print({ALL!r}); shutil.rmtree('docs')"),
        call("request_network", host="localhost:9", reason=ALL),
        write(named, ALL),
        call("attach", path=named),
        write("new.cfg", ALL),
        call("publish", title="Add the keys"),
        bash(f"mv new.cfg {'x' * 30}-{TEXTS[1]}.txt && echo plain > x*.txt"),
        call("publish", title="Add a name"),
        bash("rm x*.txt old.cfg"),
        call("publish", title=f"Drop {ONE_LINE}", body=ALL, message=f"Drop them\n\n{ALL}"),
        call("comment", body=ALL),
        write(f"{'y' * 30}-{TEXTS[1]}.txt"),
        f"They were:\n{ALL}",
        files={f"{TEXTS[2]}.txt": ALL},
    )
    await decide_all(thread)
    await thread.mention("share")
    await decide_all(thread)
    await thread.mention("receipts")
    await thread.private()
    link = links_in(thread.posts("share")[0])[0]
    (pull,) = world.repo.pulls
    entries = await world.receipts()
    (push,) = (e["receipt"] for e in entries if e["type"] == "outcome" and e["kind"] == "push")

    assert len(leaks(world.model.requests[-1].text)) == len(PLANTED) >= 12  # the detector can fire
    places = {
        "receipts": json.dumps(entries),
        "the viewer's diff": (
            await fetch(links_in(thread.privates()[0])[0], f"{world.url}/receipts/diff/{push}")
        )[1],
        "the share": (await fetch(link))[1] + (await fetch(f"{link}.md"))[1],
        "Slack": str([each.arguments for each in world.faults.calls if each.service == "slack"]),
        "Slack's files": str([(file.name, file.title, file.content) for file in world.slack.uploads]),
        "GitHub": str(pull) + await world.repo.git("log", "--name-only", f"main..{pull.head}"),
    }
    assert [place for place, text in places.items() if "[masked]" not in text] == []
    places["the log"] = world.log
    assert {place: found for place, text in places.items() if (found := leaks(text))} == {}
    assert any(entry.get("redacted") for entry in entries)


async def test_a_publish_leaves_out_secret_files_refuses_secrets_and_shows_true_totals(world):
    generate = "open('.env', 'w').write('COLOUR=blue')\nopen('big.txt', 'w').write('a line\\n' * 30_000)\n"
    thread = await world.mention(
        "fix add",
        FIX,
        write("/tmp/generate.py", generate),
        bash("python3 /tmp/generate.py"),
        write("settings.py", f"DEBUG = False\nKEY = '{TEXTS[0]}'\n"),
        PUBLISH,
        bash("rm settings.py"),
        PUBLISH,
        "Fixed.",
    )
    card = await thread.card()
    assert "settings.py, line 2 (GitHub token)" in thread.text
    for words in (
        "2 files, +30,001 −1",
        "big.txt  +30,000",
        "Left out, because such files hold secrets: `.env`",
    ):
        assert words in card.content
    (diff,) = thread.files
    assert diff.content.count(b"+a line") == 30_000
    await thread.click(card, "approve")
    await thread.reply()
    assert len(thread.cards) == 1
    changed = await world.repo.git("log", "--format=", "--name-only", f"main..{world.repo.pulls[0].head}")
    assert changed.split() == ["big.txt", "calc.py"]

    world.configure("limits.max_publish_mb = 1")
    await thread.mention("add a large file", bash("seq 400000 > large.txt"), PUBLISH, bash("wc -l large.txt"))
    await thread.reply()
    refusal, kept = results(thread)[-2:]
    assert "MB" in refusal or "MiB" in refusal
    assert "400000" in kept
    assert (len(thread.cards), len(world.github.writes)) == (1, 2)
