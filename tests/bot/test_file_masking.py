from functools import partial

import pytest

from agent.errors import ToolError
from bot.tools.file_masking import IN_A_THREAD, without_secrets
from policies import mask

MASK = partial(mask, known=["the-bots-own-secret"])


@pytest.mark.parametrize("size", [100, IN_A_THREAD + 1])
async def test_a_file_of_any_size_loses_its_secrets_and_keeps_every_other_byte(size):
    rows = b"Zo\xeb,1\r\n" * (size // 7 + 1)  # Latin-1, which is not valid UTF-8
    data = b"the-bots-own-secret\n" + rows + b"ghp_" + b"a1B2c3D4e5" * 4
    assert await without_secrets(data, MASK) == b"[masked]\n" + rows + b"[masked]"


async def test_a_binary_file_is_left_as_it_is():
    assert await without_secrets(b"\0the-bots-own-secret", MASK) == b"\0the-bots-own-secret"


async def test_a_file_is_not_sent_if_masking_it_fails():
    with pytest.raises(ToolError, match="not sent"):
        await without_secrets(b"x" * (IN_A_THREAD + 1), int)
