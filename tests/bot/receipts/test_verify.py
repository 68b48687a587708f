import asyncio
import json
import re
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bot.receipts import Appended, BrokenChain, Verifier
from bot.receipts.files import public_pem
from bot.receipts.format import NO_HASH, entry_hash
from bot.receipts.keys import read_key, signer_of
from bot.receipts.ledger import signed_row
from policies.actions import Bash
from tests.bot.receipts import independent_verifier
from tests.bot.receipts.books import audit, open_books

ROOT = Path(__file__).parents[3]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Seventeen entries. The key changes between 11 and 12, and the last is an intent."""
    home = tmp_path_factory.mktemp("home")

    async def write():
        async with open_books(home) as books:
            await books.publish(title="Größe \u2028 😀")
            retired = read_key(home / "signing-key.pem")
            await books.ledger.rotate()
            await books.record(Bash("make test", "/w"), evidence={"exit_code": 0})
            unfinished = await books.record(Bash("sleep 9", "/w"), "started")
            lines, signer = await books.lines(), books.ledger.signer
        (home / "public.pem").write_text(public_pem(signer))
        head = json.loads(lines[-1])["hash"]
        return SimpleNamespace(
            lines=lines,
            signer=signer,
            head=head,
            retired=retired,
            unfinished=unfinished,
            pem=home / "public.pem",
        )

    return asyncio.run(write())


def first_bad(lines, signer, head=None):
    """Our verifier's answer, after checking that one written from the docs agrees."""
    verifier, bad = Verifier(must_contain=head), None
    try:
        verifier.feed(lines)
        verifier.finish(signer)
    except BrokenChain as error:
        bad = error.seq
    assert independent_verifier.verifies("\n".join(lines), public_pem(signer), head) == (bad is None)
    return bad


def continued(lines, key, *drafts):
    lines = list(lines)
    for fields in drafts:
        last = json.loads(lines[-1]) if lines else {"seq": 0, "hash": NO_HASH}
        lines.append(signed_row(key, Appended(last["seq"], last["hash"]), fields, datetime.now(UTC))["line"])
    return lines


def places(value):
    """Every (container, key) inside a JSON value."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_an_honest_export_verifies(chain):
    assert first_bad(chain.lines, chain.signer, chain.head) is None


def test_the_example_in_the_docs_verifies():
    page = (ROOT / "docs/receipts.md").read_text()
    pem = re.search(r"-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----", page, re.S)[0]
    line = re.search(r'^\{"v":1.*', page, re.M)[0]
    assert independent_verifier.verifies(line, pem)
    assert first_bad([line], json.loads(line)["key"]) is None


@settings(deadline=None, max_examples=80)
@given(data=st.data())
def test_any_change_to_any_field_is_found_at_its_entry(chain, data):
    index = data.draw(st.integers(0, len(chain.lines) - 1))
    entry = json.loads(chain.lines[index])
    container, key = data.draw(st.sampled_from(list(places(entry))))
    match data.draw(st.sampled_from(["replace", "remove", "add"])):
        case "replace":
            container[key] = data.draw(VALUES)
        case "remove":
            del container[key]
        case "add" if isinstance(container, dict):
            container[data.draw(st.text(max_size=8))] = data.draw(VALUES)
        case "add":
            container.append(data.draw(VALUES))
    line = json.dumps(entry, separators=(",", ":"))
    assume(line != chain.lines[index])
    assert first_bad([*chain.lines[:index], line, *chain.lines[index + 1 :]], chain.signer) == index + 1


@settings(deadline=None, max_examples=50)
@given(data=st.data())
@pytest.mark.thorough
def test_any_change_to_a_character_is_found_unless_it_means_the_same(chain, data):
    index = data.draw(st.integers(0, len(chain.lines) - 1))
    old = chain.lines[index]
    at = data.draw(st.integers(0, len(old) - 1))
    new = (
        old[:at]
        + data.draw(st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=2))
        + old[at + 1 :]
    )
    bad = first_bad([*chain.lines[:index], new, *chain.lines[index + 1 :]], chain.signer)
    assert bad == index + 1 or (bad is None and json.loads(new) == json.loads(old))


@settings(deadline=None, max_examples=40)
@given(data=st.data())
def test_any_removed_repeated_or_moved_line_is_found(chain, data):
    lines = list(chain.lines)
    source, target = (data.draw(st.integers(0, len(lines) - 1)) for _ in range(2))
    match data.draw(st.sampled_from(["remove", "cut", "repeat", "move"])):
        case "remove":
            del lines[source]
        case "cut":
            del lines[source:]
        case "repeat":
            lines.insert(target, lines[source])
        case "move":
            lines.insert(target, lines.pop(source))
    assume(lines != chain.lines)
    same = next(
        (n for n, pair in enumerate(zip(lines, chain.lines, strict=False)) if pair[0] != pair[1]), None
    )
    bad = first_bad(lines, chain.signer, chain.head)
    assert bad is not None if same is None else bad == same + 1


def test_a_change_with_its_hash_made_good_fails_on_the_signature(chain):
    entry = json.loads(chain.lines[-1]) | {"requester": "U9"}
    entry["hash"] = entry_hash({key: value for key, value in entry.items() if key not in ("hash", "sig")})
    assert first_bad([*chain.lines[:-1], json.dumps(entry)], chain.signer) == 17


@pytest.mark.parametrize(
    "change",
    [
        lambda line: '{"requester":"U9",' + line[1:],
        lambda line: line.replace('"authority":{', '"authority":{"by":"policy",'),
        lambda line: line.replace('"v":1', '"v":1.0'),
        lambda line: line[:-5] + chr(ord(line[-5]) + 1) + line[-4:],  # base64's spare bits
    ],
)
def test_a_second_spelling_that_readers_could_disagree_on_is_refused(chain, change):
    assert first_bad([chain.lines[0], change(chain.lines[1])], chain.signer) == 2


def test_a_stolen_retired_key_forges_nothing_that_the_current_key_accepts(chain):
    thief, forged = Ed25519PrivateKey.generate(), {"type": "run", "run": "forged"}
    own_handover = continued(chain.lines[:10], chain.retired, {"type": "key", "next_key": signer_of(thief)})
    real_handover = continued(
        chain.lines[:9], chain.retired, forged, {"type": "key", "next_key": chain.signer}
    )
    for lines in (
        continued(chain.lines, chain.retired, forged),
        continued(chain.lines[:10], chain.retired, forged),
        continued(own_handover, thief, forged),
        real_handover,
        real_handover + chain.lines[11:],
        continued([], thief, forged),
    ):
        assert first_bad(lines, chain.signer) is not None


def test_a_retired_key_proves_only_what_came_before_its_handover(chain):
    assert first_bad(chain.lines[:10], signer_of(chain.retired)) is None
    assert first_bad(chain.lines, signer_of(chain.retired)) == 12


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n\t\n"])
async def test_an_export_verifies_however_it_was_saved(chain, tmp_path, encoding, ending):
    (tmp_path / "export").write_bytes(ending.join(chain.lines).encode(encoding))
    (tmp_path / "key").write_bytes(chain.pem.read_text().replace("\n", ending).encode(encoding))
    result = await audit(
        {}, "verify", tmp_path / "export", "--key", tmp_path / "key", "--head", chain.head.upper()
    )
    assert (result.code, result.err) == (0, "")
    assert "17 entries verified" in result.out
    assert f"Intent with no outcome: {chain.unfinished} (entry 17)" in result.out


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"seq,at\n1,2\n",
        b"[" * 100_000,
        b"\xff\xfe\x00",
        b"[]",
        b'{"seq":' + b"9" * 5000 + b"}",
        b"x" * 2**24 + b"x",
    ],
    ids=["empty", "csv", "deep", "binary", "array", "long number", "long line"],
)
async def test_a_file_that_is_no_export_fails_with_a_sentence(chain, tmp_path, content):
    (tmp_path / "export").write_bytes(content)
    result = await audit({}, "verify", tmp_path / "export", "--key", chain.pem)
    assert (result.code, result.out) == (1, "")
    assert result.err.startswith("Entry 1 ")


def test_memory_does_not_grow_with_the_chain():
    key = Ed25519PrivateKey.generate()
    pair = [{"type": "intent"}, {"type": "outcome"}]
    lines = continued([], key, *(fields | {"receipt": f"r{n}"} for n in range(300) for fields in pair))
    verifier = Verifier()
    verifier.feed(lines[:100])
    tracemalloc.start()
    verifier.feed(lines[100:])
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert verifier.entries == 600
    assert kept < 20_000  # the hashes alone would take 56,000


def test_verifying_a_file_loads_no_database_settings_or_signing_code(chain):
    command = [sys.executable, "-v", "-m", "bot", "audit", "verify", "-", "--key", chain.pem]
    done = subprocess.run(command, input="\n".join(chain.lines), capture_output=True, text=True, cwd=ROOT)
    loaded = set(re.findall(r"^import '([\w.]+)'", done.stderr, re.M))
    assert done.returncode == 0
    assert "bot.receipts.verifier" in loaded
    assert not loaded & {
        "sqlalchemy",
        "sqlite3",
        "slack_sdk",
        "bot.config",
        "bot.receipts.keys",
        "bot.receipts.ledger",
    }
