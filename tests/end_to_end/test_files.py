"""Files from the thread into the sandbox, and back."""

import gzip
import io
import zipfile

import pytest

from tests.world import COLLEAGUE, GUEST, NO_REPO_CHANNEL, Fault, call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(64)
SALES = "\ufeffregion,total\r\nnörth,2\r\nsouth,3\r\n".encode()


def archive(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    return packed.getvalue()


async def test_files_go_in_and_come_back_exactly_in_a_thread_with_no_repository(world):
    files = {
        "Q3 sales.csv": SALES,
        "logs.zip": archive({"app.log": "ERROR in zip"}),
        "../b.gz": gzip.compress(b"in gz"),
    }
    thread = await world.dm(
        "total these",
        call(
            "python", code="import zipfile; print(zipfile.ZipFile('/tmp/uploads/logs.zip').read('app.log'))"
        ),
        call("bash", command="gzip -dc /tmp/uploads/b.gz; cp '/tmp/uploads/Q3 sales.csv' out.csv"),
        call("attach", path="out.csv"),
        call("attach", path="/tmp/uploads/logs.zip"),
        "Here they are.",
        files=files,
    )
    reply = await thread.reply()
    request = world.model.requests[-1]
    assert "/tmp/uploads/Q3 sales.csv" in request.prompt
    assert "ERROR in zip" in request.results[0]
    assert "in gz" in request.results[1]
    assert not {"publish", "sync", "comment"} & set(request.tools)
    assert {file.name: file.content for file in thread.files} == {
        "out.csv": SALES,
        "logs.zip": files["logs.zip"],
    }
    assert thread.cards == []
    assert reply.buttons == {}
    assert world.github.tokens == []

    thread_files = call("bash", command="cat out.csv /tmp/uploads/Q3*-2.csv")
    world.script("no text", thread_files, "Compared.")
    await thread.mention("", files={"Q3 sales.csv": "a newer one"})
    assert "Compared." in (await thread.reply()).content
    assert world.model.requests[-1].last.text.endswith("south,3\r\na newer one")

    earlier = await world.say(
        "here is the log", user=COLLEAGUE, channel=NO_REPO_CHANNEL, files={"a.log": "boom"}
    )
    await earlier.mention(
        "read the log", call("read", path="/tmp/uploads/a.log"), "It went boom.", user=GUEST
    )
    await earlier.reply()
    assert "boom" in world.model.requests[-1].last.text


@pytest.mark.world(config="limits.max_file_mb = 1")
async def test_a_file_that_cannot_come_or_go_is_named_with_the_cause(world):
    listing = call("bash", command="ls /tmp/uploads")
    world.slack.scopes.remove("files:read")
    thread = await world.dm("total it", listing, "I have no file.", files={"sales.csv": SALES})
    await thread.reply()
    notice = (await thread.notice()).content
    assert "sales.csv" in notice
    assert "files:read" in notice
    assert "files:read" in world.model.requests[-1].prompt
    assert "sales.csv" not in world.model.requests[-1].last.text
    world.slack.scopes.add("files:read")

    many = {"big.bin": bytes(2**20 + 1)} | {f"{number}.txt": "x" for number in range(11)}
    await thread.mention(
        "take these",
        listing,
        call("bash", command="head -c 2000000 /dev/zero > big.out; touch empty; mkdir folder"),
        *(call("attach", path=path) for path in ("big.out", "empty", "folder", "missing")),
        "None could go.",
        files=many,
    )
    await thread.reply()
    assert "I took 10 of 12 files" in thread.text
    assert "big.bin: it is over the limit of 1 MB" in thread.text
    listed, _, too_big, empty, folder, missing = world.model.requests[-1].results
    assert listed.split() == [f"{number}.txt" for number in range(9)]
    assert "up to 1 MB" in too_big
    assert "empty" in empty
    assert "takes one file" in folder
    assert "missing" in missing
    assert thread.files == []


@pytest.mark.thorough
async def test_an_image_is_shown_to_the_model_and_one_that_it_cannot_take_does_not_spoil_the_thread(world):
    files = {"shot.png": PNG, "huge.png": PNG + bytes(4_000_000), "fake.png": "only text"}
    thread = await world.dm("what is this", "A screen.", files=files)
    await thread.reply()
    assert world.model.requests[-1].last.images == ("image/png",)
    assert "huge.png, but cannot look at it: an image may have 3.5 MB" in (await thread.notice()).content

    def fussy(request):
        has_images = any(seen.images for seen in request.messages)
        return Fault(400, "Could not process image") if has_images else "I could not see it."

    await thread.mention("and this one", fussy, files={"broken.png": PNG})
    assert "I could not see it." in (await thread.reply()).content
    assert "could not take the images" in (await thread.notice()).content
