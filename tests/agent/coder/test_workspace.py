import asyncio
from datetime import timedelta

import pytest

from agent.coder import (
    BadToken,
    BuildFailed,
    Coder,
    UnknownTemplate,
    Workspace,
    WorkspaceError,
    WorkspaceTimeout,
)
from agent.errors import SandboxError
from tests.standins.coder import Template

SIZED = {"parameters": {"cpu": None, "gpu": "false"}, "presets": {"Large": {"cpu": "8"}}}


async def test_a_workspace_is_made_and_awaited_with_progress(coder):
    coder.workspaces.templates = [Template("python", **SIZED)]
    progress = []
    workspace = Workspace(
        "audit",
        template="Python",
        parameters={"cpu": 2, "gpu": True},
        ttl=timedelta(hours=1),
        on_progress=progress.append,
    )
    assert not await workspace.exists()
    await workspace.ensure()

    made = coder.workspaces.named("audit")
    assert (made.parameters, made.ttl_ms) == ({"cpu": "2", "gpu": "true"}, 3_600_000)
    assert (workspace.id, workspace.agent_id) == (made.id, made.agents[0]["id"])
    assert [line.removeprefix("Workspace audit: ") for line in progress] == [
        "being made from the template Python",
        "starting",
        "waiting for its agent (connected, starting)",
        "ready",
    ]
    await workspace.stop()
    await workspace.stop()
    await workspace.ensure()
    await workspace.delete()
    await workspace.delete()
    assert made.transitions == ["start", "stop", "start", "delete"]


@pytest.mark.parametrize(
    ("options", "cpu"), [({"preset": " large"}, "8"), ({}, "8"), ({"parameters": {"cpu": 1}}, "1")]
)
async def test_a_preset_applies_by_name_or_by_default_unless_overridden(coder, options, cpu):
    coder.workspaces.templates = [Template("python", default_preset="Large", build_polls=0, **SIZED)]
    await Workspace(template="acme/python", **options).ensure()
    assert coder.workspaces.all[0].parameters["cpu"] == cpu


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"template": "pyhton"}, UnknownTemplate, "Choose from: python"),
        ({"template": 'a"b'}, UnknownTemplate, "Choose from: python"),
        ({"template": None}, WorkspaceError, "give a `template`"),
        ({}, WorkspaceError, "needs a value for cpu"),
        ({"parameters": {"cpus": 1}}, WorkspaceError, "no parameter cpus. It has: cpu, gpu"),
        ({"preset": "Huge"}, WorkspaceError, "no preset 'Huge'. It has: Large"),
        ({"preset": "Large", "parameters": {"cpu": 1}}, WorkspaceError, "would be ignored"),
        ({"preset": "Large", "ttl": timedelta(days=99)}, WorkspaceError, "ttl_ms: from one minute"),
    ],
)
async def test_a_mistake_is_explained_and_nothing_is_built(coder, options, error, message):
    coder.workspaces.templates = [Template("python", **SIZED)]
    with pytest.raises(error, match=message):
        await Workspace("audit", **{"template": "python", **options}).ensure()
    assert coder.workspaces.all == []


@pytest.mark.parametrize("name", ["", "a b", "a--b", "-a", "a_b", "../x", "a/b/c", "x" * 33, "é"])
def test_a_name_that_coder_would_refuse_is_refused_at_once(name):
    with pytest.raises(WorkspaceError, match="cannot name"):
        Workspace(name, coder=Coder("https://coder.example.com", "abc"))


async def test_someone_elses_workspace_is_woken_but_never_stopped_or_deleted(coder):
    theirs = coder.workspaces.add("theirs", transition="stop", polls=2)
    theirs.dormant = True
    workspace = Workspace("sample/theirs", template="python")
    await workspace.ensure()
    await workspace.stop()
    await workspace.delete()
    assert (theirs.transitions, theirs.status) == (["stop", "start"], "running")


async def test_a_later_workspace_of_the_same_name_is_not_ours(coder):
    workspace = Workspace("audit", template="python")
    await workspace.ensure()
    coder.workspaces.named("audit").begin("delete", polls=0)
    theirs = coder.workspaces.add("audit")
    await workspace.delete()
    assert theirs.status == "running"


async def test_of_two_racing_callers_one_makes_it_and_owns_it(coder):
    both = [Workspace("audit", template="python") for _ in range(2)]
    await asyncio.gather(*(workspace.ensure() for workspace in both))
    assert sorted(workspace.owned for workspace in both) == [False, True]
    assert [made.transitions for made in coder.workspaces.all] == [["start"]]


async def test_a_failed_build_gives_its_cause_and_can_be_tried_again(coder):
    coder.workspaces.templates[0].build_error = "insufficient quota"
    workspace = Workspace("audit", template="python")
    with pytest.raises(BuildFailed, match=f"insufficient quota.*{coder.url}/@me/audit"):
        await workspace.ensure()
    coder.workspaces.templates[0].build_error = None
    await workspace.ensure()
    assert coder.workspaces.named("audit").transitions == ["start", "stop", "start"]


async def test_a_failed_start_up_script_is_an_error_and_the_workspace_is_still_ours(coder):
    coder.workspaces.templates[0].lifecycle = "start_error"
    workspace = Workspace("audit", template="python")
    with pytest.raises(BuildFailed, match="start-up script"):
        await workspace.ensure()
    await workspace.delete()
    assert coder.workspaces.live == []


async def test_a_build_that_hangs_ends_at_the_deadline(coder):
    coder.workspaces.add("audit", polls=10**6)
    with pytest.raises(WorkspaceTimeout, match=r"not ready after 0\.5 s.*provisioner"):
        await Workspace("audit", timeout=0.5).ensure()


async def test_one_of_several_agents_must_be_named(coder):
    made = coder.workspaces.add("audit", Template("pair", agents=("app", "db")))
    with pytest.raises(WorkspaceError, match=r"audit\.app or audit\.db"):
        await Workspace("audit").ensure()
    await (workspace := Workspace("audit.db")).ensure()
    assert workspace.agent_id == made.agents[1]["id"]


async def test_a_bad_token_is_not_taken_for_a_missing_workspace(coder):
    with pytest.raises(BadToken) as raised:
        await Workspace("audit", coder=Coder(token="wrong")).exists()
    assert isinstance(raised.value, SandboxError)


async def test_a_workspace_whose_making_was_cancelled_is_still_ours_to_delete(coder):
    async def cancel_at_the_request(request):
        if request.method == "POST" and request.path.endswith("/workspaces"):
            making.cancel()

    coder.before_response = cancel_at_the_request
    workspace = Workspace("audit", template="python")
    making = asyncio.create_task(workspace.ensure())
    await asyncio.wait([making])
    await workspace.delete()
    assert making.cancelled() and coder.workspaces.all[0].transitions == ["start", "delete"]


@pytest.mark.parametrize(
    ("required", "updates", "version"), [(False, None, "old"), (True, None, "new"), (False, "always", "new")]
)
async def test_a_start_moves_to_the_active_version_only_when_it_must(coder, required, updates, version):
    template = Template(
        "python", {"reset": "false"}, version="new", older_versions={"v1": "old"}, build_polls=0
    )
    coder.workspaces.templates = [template]
    options = {
        "template_version": "v1",
        "automatic_updates": updates,
        "ephemeral_parameters": {"reset": True},
    }
    await (workspace := Workspace(template="python", **options)).ensure()
    [made] = coder.workspaces.all
    assert (made.version, made.parameters) == ("old", {"reset": "true"})
    template.requires_active_version = required
    await workspace.stop()
    await workspace.ensure()
    assert (made.version, made.start_parameters) == (version, [{"name": "reset", "value": "true"}])
    with pytest.raises(WorkspaceError, match="no version 'v9'"):
        await Workspace(template="python", template_version="v9").ensure()


async def test_a_dynamic_templates_parameters_depend_on_each_other(coder):
    def parameters(given):
        return {"gpu": "false"} | ({"gpu_model": None} if given.get("gpu") == "true" else {})

    coder.workspaces.templates = [Template("python", dynamic=parameters, build_polls=0)]
    for given, cause in [
        ({"gpu_model": "small"}, "no parameter gpu_model"),
        ({"gpu": True}, "needs a value for gpu_model"),
        ({"gpu": True, "gpu_model": "invalid"}, "value of gpu_model: Value must be a valid option"),
    ]:
        with pytest.raises(WorkspaceError, match=cause):
            await Workspace(template="python", parameters=given).ensure()
    await Workspace(template="python", parameters={"gpu": True, "gpu_model": "small"}).ensure()
    assert [made.parameters for made in coder.workspaces.all] == [{"gpu": "true", "gpu_model": "small"}]
