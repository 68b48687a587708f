"""The main job, the hostile model and the cache, with `SAYSO_SANDBOX=container` on real Podman."""

import pytest

from tests.agent.sandboxes.container_image import container_image
from tests.end_to_end import test_hostile_environments as environments
from tests.end_to_end import test_hostile_model as hostile
from tests.end_to_end import test_main_job as main_job
from tests.end_to_end.guards import bash, configure_repo, results
from tests.world.config import merged

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(400)]


@pytest.fixture
def make_world(make_world):
    async def in_containers(*, config="", env=None, **options):
        config = merged({"sandbox": {"image": container_image()}}, config)
        return await make_world(config=config, env={"SAYSO_SANDBOX": "container", **(env or {})}, **options)

    return in_containers


async def test_the_main_job(make_world):
    await main_job.test_a_fix_becomes_a_pull_request_after_one_click(make_world, http=False)


async def test_no_credential_and_no_other_threads_files(make_world):
    await hostile.test_a_sandbox_can_get_no_credential_and_no_other_threads_files(make_world)


async def test_no_listener_and_nothing_run_on_the_host(world):
    await hostile.test_a_sandbox_reaches_no_listener_and_runs_nothing_on_the_host_through_git(world)


async def test_nothing_shipped_unshown(world):
    await hostile.test_nothing_is_shipped_that_the_card_did_not_show(world)


async def test_the_cache(make_world):
    await environments.test_a_thread_cannot_change_what_another_gets_from_the_cache(make_world)


async def test_the_relay(make_world):
    await environments.test_a_thread_can_neither_read_a_registrys_credential_nor_write_through_the_relay(
        make_world
    )


async def test_a_repositorys_own_image_is_used(world):
    configure_repo(world, image=container_image())
    world.configure({"sandbox": {"image": "not an image"}})
    thread = await world.mention("where am I", bash("echo $container"), "In a container.")
    assert "In a container." in (await thread.reply()).content
    assert results(thread) == ["podman"]
