"""read, write and edit keep a file's conventions, and never corrupt one while reporting success."""

import base64
import io
import os

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import ToolError
from agent.tools.text_file import TextFile, numbered


def as_read(data):
    """The content that a model would write back after reading `data`."""
    lines = TextFile.decode("f", data).lines()
    return "".join(numbered(1, line).partition("\t")[2] + "\n" for line in lines)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_changing_one_value_changes_only_its_bytes(encoding, ending):
    def saved(*lines):
        return ("\ufeff" * (encoding == "utf-16-be") + "".join(x + ending for x in lines)).encode(encoding)

    before, after = saved("# café", "a=1", "", "b=2"), saved("# café", "a=7", "c=3", "", "b=2")
    file = TextFile.decode("f", before)
    assert file.replaced_by(as_read(before).replace("a=1", "a=7\nc=3")) == after
    assert file.edited("a=1\n", "a=7\nc=3\n", every=False)[0] == after


@given(st.lists(st.tuples(st.binary(max_size=6), st.sampled_from([b"\n", b"\r\n"])), max_size=8))
def test_writing_back_what_was_read_changes_nothing(lines):
    data = b"".join(b"x" + line.translate(None, b"\0\r\n") + ending for line, ending in lines)
    assert TextFile.decode("f", data).replaced_by(as_read(data)) == data


@pytest.mark.parametrize("data", [b"caf\xe9\nx\n", b"# coding: latin-1\nx\n", "表\nx\n".encode("shift_jis")])
def test_utf8_is_never_mixed_into_another_encoding(data):
    file = TextFile.decode("f", data)
    with pytest.raises(ToolError, match="not UTF-8"):
        file.edited("x", "é", every=False)
    with pytest.raises(ToolError, match="not UTF-8"):
        file.replaced_by(as_read(data).replace("x", "é"))


def test_a_replacement_character_never_takes_the_place_of_a_byte():
    with pytest.raises(ToolError, match="not UTF-8"):
        TextFile.decode("f", b"caf\xe9=1\n").replaced_by("caf\ufffd=2\n")


@pytest.mark.parametrize(
    "old",
    [
        "if a:\n    return b + 1",
        "if a:\n\treturn b+1 ",
        "2\tif a:\n3\t\treturn b + 1",
        "if a:\n\treturn c + 1",
    ],
)
def test_an_edit_that_misses_is_shown_the_nearest_text(old):
    file = TextFile.decode("f", b"import os\r\nif a:\r\n\treturn b + 1\r\nprint()\r\n")
    with pytest.raises(ToolError) as caught:
        file.edited(old, "x", every=False)
    assert str(caught.value).endswith(":\n2\tif a:\n3\t\treturn b + 1")


async def test_write_keeps_line_endings_and_leaves_a_binary_file_alone(use, sandbox):
    await sandbox.upload("a.ini", b"a=1\r\nb=2\r\n")
    assert "keeps its own" in (await use("write", path="a.ini", content="a=1\nb=3\n")).text
    assert await sandbox.download("a.ini") == b"a=1\r\nb=3\r\n"
    await sandbox.upload("wide", "a=1".encode("utf-32"))
    with pytest.raises(ToolError, match="binary"):
        await use("write", path="wide", content="a=2")
    assert (await use("grep", pattern="a=", path="wide")).text == "wide:1:a=1"


async def test_a_path_means_what_it_would_in_a_shell_or_is_refused(use, sandbox):
    await use("write", path="~/notes/a.txt", content="one\n")
    await use("edit", path="~/notes/a.txt", old_string="one", new_string="two")
    assert (await sandbox.exec("cat ~/notes/a.txt")).stdout == b"two\n"
    assert (await use("read", path="~/notes/a.txt")).text == "1\ttwo"
    assert (await use("grep", pattern="two", path="~/notes")).text.endswith("/notes/a.txt:1:two")
    assert (await use("glob", pattern="~/notes/*")).text.endswith("/notes/a.txt")
    for path in ("$HOME/a", "${TMPDIR}/a"):
        with pytest.raises(ToolError, match="not expanded"):
            await use("write", path=path, content="")
    await use("write", path="$id.tsx", content="")
    assert (await sandbox.exec("find . -name '*[~$]*'")).stdout == b"./$id.tsx\n"


async def test_a_default_read_is_short_and_says_how_to_go_on(use, sandbox):
    await sandbox.exec("yes $(seq 40) | head -9000 > long")
    page = (await use("read", path="long")).text
    assert len(page) < 12_100
    assert page.endswith(f"offset={page.count(chr(10)) + 1}.]")
    assert (await use("read", path="long", offset=9000)).text.startswith("9000\t1 2 3")


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
async def test_read_shows_an_image_within_the_providers_limits(use, sandbox, kind):
    PIL.Image.frombytes("L", (2400, 1200), os.urandom(2400 * 1200)).save(saved := io.BytesIO(), kind)
    await sandbox.upload("shot", saved.getvalue())
    output = await use("read", path="shot")
    data = base64.b64decode(output.images[0].base64)
    shown = PIL.Image.open(io.BytesIO(data))
    assert (shown.size, shown.get_format_mimetype()) == ((1568, 784), output.images[0].media_type)
    assert len(data) <= 1_000_000
    assert "2400 x 1200" in output.text
    await sandbox.upload("shot", saved.getvalue()[:2000])
    with pytest.raises(ToolError, match="damaged"):
        await use("read", path="shot")


async def test_a_16_bit_image_keeps_its_greys(use, sandbox):
    PIL.Image.new("I;16", (4, 4), 100 * 257).save(saved := io.BytesIO(), "PNG")
    await sandbox.upload("scan.png", saved.getvalue())
    [image] = (await use("read", path="scan.png")).images
    assert PIL.Image.open(io.BytesIO(base64.b64decode(image.base64))).getpixel((0, 0)) == (100, 100, 100)
