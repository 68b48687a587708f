import asyncio
import io
import os
import socket
import zipfile

import pytest

from agent import Agent
from agent.errors import SandboxError, SandboxLost
from agent.sandboxes import DaytonaSandbox
from agent.tools import sandbox_tools
from bot.demo.standins.model import ModelStandin, call, in_order
from tests.agent.sandboxes.contract import SandboxContract, Sleeper, sh
from tests.agent.scripted import model_at
from tests.standins.daytona import DaytonaStandIn

pytestmark = pytest.mark.thorough  # the SDK alone takes seconds to import
REAL = {name: os.environ.get(f"DAYTONA_{name.upper()}") for name in ("api_key", "api_url", "target")}


@pytest.fixture
async def daytona():
    async with DaytonaStandIn() as standin:
        yield standin


def actions(daytona):
    return [call.action for call in daytona.ledger]


class TestStandIn(SandboxContract):
    @pytest.fixture
    async def sandbox(self, daytona):
        async with DaytonaSandbox(**daytona.options) as sandbox:
            yield sandbox


@pytest.mark.slow
@pytest.mark.skipif(not REAL["api_key"], reason="set DAYTONA_API_KEY to run against the real service")
class TestRealService(SandboxContract):
    @pytest.fixture
    async def sandbox(self):
        async with DaytonaSandbox(**REAL, block_network=False) as sandbox:  # so that no probe is sent
            yield sandbox


async def test_a_name_lets_another_process_find_wake_and_destroy_it(daytona, monkeypatch):
    for name, value in {**daytona.env, "DAYTONA_TARGET": "eu"}.items():
        monkeypatch.setenv(name, value)
    first = DaytonaSandbox(name="thread-1", snapshot="sample-snapshot", language="typescript")
    assert not await first.exists() and not first.contained
    await first.start()
    assert first.contained and first.id in daytona.machines
    assert daytona.api_key not in await sh(first, "echo kept > file; env")
    await first.stop()

    second = DaytonaSandbox(name="thread-1")
    assert await second.exists() and daytona.states == {"thread-1": "stopped"}
    await second.start()
    assert await sh(second, "cat file") == "kept"
    await second.stop()
    await DaytonaSandbox(name="thread-1").destroy()
    assert actions(daytona) == ["create", "stop", "start", "stop", "delete"]
    asked = daytona.ledger[0].body
    assert (asked["target"], asked["snapshot"], asked["networkBlockAll"]) == ("eu", "sample-snapshot", True)
    assert "typescript" in asked["labels"].values()
    assert asked["autoArchiveInterval"] == 60


async def test_taking_over_a_running_sandbox_ends_what_its_last_user_left(daytona):
    first, sleeper = DaytonaSandbox(name="shared", **daytona.options), Sleeper()
    await first.start()
    await sh(first, f"setsid {sleeper.command} &")
    async with DaytonaSandbox(name="shared", **daytona.options) as second:
        assert await sleeper.count(second) == 0
        with pytest.raises(SandboxLost):
            await first.exec("true")
        await first._disconnect()
        assert await sh(second, "echo mine") == "mine"


async def test_someone_elses_sandbox_is_borrowed_but_never_stopped_or_deleted(daytona):
    from daytona import AsyncDaytona, CreateSandboxFromSnapshotParams, DaytonaConfig

    config = DaytonaConfig(api_key=daytona.api_key, api_url=daytona.options["api_url"])
    async with AsyncDaytona(config) as sdk:
        theirs = await sdk.create(CreateSandboxFromSnapshotParams(name="theirs"))
        with pytest.raises(SandboxError, match="not made by this library"):
            await DaytonaSandbox(name="theirs", **daytona.options).destroy()
        for instance in (theirs, theirs.id):
            async with DaytonaSandbox(instance=instance, **daytona.options) as sandbox:
                assert await sh(sandbox, "pwd") == "/home/sandbox"
                assert not sandbox.contained
                await sandbox.stop()
    assert actions(daytona) == ["create"]
    with pytest.raises(SandboxError, match="no sandbox mistyped"):
        await DaytonaSandbox(instance="mistyped", **daytona.options).start()


async def test_a_tier_that_ignores_the_block_is_not_contained():
    async with DaytonaStandIn(honours_block_all=False) as tier, DaytonaSandbox(**tier.options) as sandbox:
        assert tier.ledger[0].body["networkBlockAll"] and not sandbox.contained


async def test_a_probe_target_that_nobody_can_reach_proves_nothing(daytona):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = daytona.options | {"probe": f"127.0.0.1:{closed.getsockname()[1]}"}
        async with DaytonaSandbox(**options) as sandbox:
            assert not sandbox.contained


async def test_an_image_wins_over_a_snapshot_and_its_build_is_logged(daytona):
    from daytona import Image

    log, image = [], Image.debian_slim("3.12").pip_install(["openpyxl"])
    async with DaytonaSandbox(
        image=image, snapshot="unused", resources={"cpu": 2}, on_build_log=log.append, **daytona.options
    ):
        assert daytona.ledger[0].body["cpu"] == 2 and "snapshot" not in daytona.ledger[0].body
    assert "pip install" in log[-1] and "openpyxl" in log[-1]


async def test_a_failed_build_is_explained_and_frees_the_name(daytona):
    from daytona import Image

    with pytest.raises(SandboxError, match="exit code 1"):
        await DaytonaSandbox(image=Image.base("debian:12").run_commands("false"), **daytona.options).start()
    assert daytona.states == {}


async def test_lost_responses_and_connections_repeat_nothing(daytona):
    daytona.lose_next_create_response = True
    async with DaytonaSandbox(**daytona.options) as sandbox:
        process = await sandbox.spawn("echo one; read; echo two")
        assert await process.read() == b"one\n"
        daytona.cut_log_streams()
        await process.write(b"\n")
        assert [await process.read(), await process.read()] == [b"two\n", b""]
    assert actions(daytona) == ["create", "delete"]


async def test_a_sandbox_stopped_or_deleted_behind_our_back_is_reported_lost(daytona):
    async with DaytonaSandbox(name="idle", **daytona.options) as sandbox:
        await sh(sandbox, "echo kept > file")
        await daytona.auto_stop("idle")
        with pytest.raises(SandboxLost):
            await sandbox.exec("true")
        await sandbox.start()
        assert await sh(sandbox, "cat file") == "kept"
        await daytona.remove("idle")
        with pytest.raises(SandboxLost):
            await sandbox.upload("large", bytes(100_000))
        assert not await sandbox.exists()


async def test_with_no_network_packages_come_from_the_host(daytona):
    async with DaytonaSandbox(**daytona.options) as sandbox:
        python = await sandbox.python_command(["et_xmlfile"])
        assert await sh(sandbox, f"{python} -c 'import et_xmlfile as m; print(m.__name__)'") == "et_xmlfile"
        with pytest.raises(SandboxError, match="no-such-package"):
            await sandbox.python_command(["no-such-package"])


async def test_a_package_that_does_not_run_there_is_sent_once_and_costs_no_other(
    daytona, tmp_path, monkeypatch
):
    for name, text in {
        "misfit/__init__.py": "open('/tmp/tried', 'a').write('x'); import built_for_another_python",
        "misfit-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: misfit\nVersion: 1\n",
        "misfit-1.dist-info/RECORD": "misfit/__init__.py,,\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("agent.tools.builtin.PYTHON_PACKAGES", ("misfit", "et_xmlfile"))
    async with DaytonaSandbox(**daytona.options) as sandbox:
        python = sandbox_tools(sandbox)["python"]
        assert (await python.run({"code": "import et_xmlfile; print('here')"})).text.strip() == "here"
        failed = await python.run({"code": "import misfit"})
        assert "ran without misfit" in failed.text and "built_for_another_python" in failed.text
        assert await sh(sandbox, "cat /tmp/tried") == "x"


@pytest.mark.slow
async def test_with_a_network_pip_installs_a_package_once(daytona):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("sample.py", "print('from pip')")
        files.writestr("sample-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1\n")
        files.writestr("sample-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        files.writestr("sample-1.dist-info/RECORD", "")
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/tmp/wheels"}
    async with DaytonaSandbox(env=env, block_network=False, **daytona.options) as sandbox:
        if (await sandbox.exec("python3 -c 'import pip'")).exit_code:
            pytest.skip("the system's python3 has no pip")
        await sandbox.upload("/tmp/wheels/sample-1-py3-none-any.whl", wheel.getvalue())
        await asyncio.gather(sandbox.python_command(["sample"]), sandbox.python_command(["sample"]))
        await sh(sandbox, "rm -r /tmp/wheels")
        await sandbox.stop()
        assert await sh(sandbox, f"{await sandbox.python_command(['sample'])} -m sample") == "from pip"
        assert (await sandbox.exec("python3 -m sample")).exit_code == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_key": "wrong"}, "DAYTONA_API_KEY"),
        ({"snapshot": "absent"}, "Snapshot absent not found"),
        ({"language": "cobol"}, "language"),
        ({"resources": {"cpu": 2}}, "only with an image"),
        ({"image": "debian:12", "resources": {"ram": 2}}, "'ram'"),
        ({"name": "a/b"}, "cannot name"),
        ({"name": "a", "instance": "b"}, "borrowed"),
        ({"probe": "no port"}, "host:port"),
    ],
)
async def test_a_wrong_setting_is_named(daytona, options, message):
    with pytest.raises(SandboxError, match=message):
        await DaytonaSandbox(**daytona.options | options).start()
    assert daytona.ledger == []


async def test_a_sandbox_that_was_never_started_ends_without_asking_daytona(daytona):
    unused = DaytonaSandbox(**daytona.options | {"api_key": "wrong"})
    await unused.stop()
    await unused.destroy()
    with pytest.raises(SandboxError, match="DAYTONA_API_KEY"):
        await unused.exists()


async def test_an_agent_is_not_handed_an_empty_sandbox_in_place_of_a_deleted_one(daytona):
    async with (
        ModelStandin(in_order(call("bash", command="touch began; sleep 300"))) as standin,
        Agent(model_at(standin), sandbox=DaytonaSandbox(name="job", **daytona.options)) as agent,
    ):
        await agent.sandbox.start()
        run = asyncio.create_task(agent.generate("Go"))
        await sh(agent.sandbox, "until [ -e began ]; do sleep .02; done")
        await daytona.remove("job")
        with pytest.raises(SandboxLost):
            await run


async def test_a_failed_clean_up_does_not_hide_why_the_start_failed(daytona):
    sandbox = DaytonaSandbox(**daytona.options | {"api_key": "wrong"})
    with pytest.raises(SandboxError, match="could not start") as caught:
        async with Agent("openai/gpt-4o", sandbox=sandbox) as agent:
            await agent.upload_files({"a": "b"})
    assert "could not delete" in caught.value.__notes__[0]


async def test_a_start_that_is_cancelled_before_daytona_has_a_record_leaves_no_sandbox():
    looked = asyncio.Event()

    class SlowToRecord(DaytonaStandIn):
        async def _create(self, request):
            await request.read()
            looked.clear()
            starting.cancel()
            await looked.wait()
            return await super()._create(request)

        async def _get(self, request):
            looked.set()
            return await super()._get(request)

    async with SlowToRecord() as daytona:
        starting = asyncio.create_task(DaytonaSandbox(**daytona.options).__aenter__())
        await asyncio.wait([starting])
        assert starting.cancelled() and (actions(daytona), daytona.states) == (["create", "delete"], {})


async def test_a_netrc_that_trips_the_sdk_is_named_and_the_advice_works(daytona, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ada password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with pytest.raises(SandboxError, match="NETRC=/dev/null"):
        await DaytonaSandbox(**daytona.options).start()
    monkeypatch.setenv("NETRC", "/dev/null")
    async with DaytonaSandbox(**daytona.options) as sandbox:
        assert await sh(sandbox, "echo hi") == "hi"
