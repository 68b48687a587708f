import json

import httpx
import pytest

from github_ops import DeviceFlow, GitHubApp, LinkFailed, Pending, Refused, convert_manifest


async def test_the_device_flow_gives_an_account_one_step_at_a_time(github, app):
    flow = DeviceFlow(app)
    code = await flow.start()
    assert code.device_code not in repr(code)
    assert await flow.poll(code.device_code) == Pending(5)
    assert await flow.poll(code.device_code) == Pending(10)
    github.browser.enter_code(code.user_code, "octo-dev")
    github.clock.advance(11)
    account = await flow.poll(code.device_code, 10)
    assert (account.login, account.id) == ("octo-dev", github.users["octo-dev"]["id"])


async def test_each_ending_of_the_device_flow_is_explained(github, app):
    flow = DeviceFlow(app)
    denied, forgotten = await flow.start(), await flow.start()
    github.browser.enter_code(denied.user_code, "octo-dev", authorize=False)
    with pytest.raises(LinkFailed, match="cancelled"):
        await flow.poll(denied.device_code)
    github.clock.advance(1000)
    with pytest.raises(LinkFailed, match="expired"):
        await flow.poll(forgotten.device_code)
    github.app.device_flow = False
    with pytest.raises(LinkFailed, match="Enable Device Flow"):
        await flow.start()


async def test_a_manifests_code_gives_a_working_app_once(github):
    manifest = json.dumps({"url": github.server_url, "redirect_url": github.server_url})
    async with httpx.AsyncClient() as browser:
        answer = await browser.post(f"{github.server_url}/settings/apps/new", data={"manifest": manifest})
    code = httpx.URL(answer.headers["Location"]).params["code"]
    created = await convert_manifest(code, github.api_url)
    assert "PRIVATE" not in repr(created)
    app = GitHubApp(created.id, created.private_key, github.api_url, github.server_url)
    assert (await app.identity()).slug == created.slug
    await app.aclose()
    with pytest.raises(Refused, match="works once"):
        await convert_manifest(code, github.api_url)


async def test_a_code_that_expires_says_who_may_link_to_a_private_app(github, app):
    github.app.owner, github.app.owner_type = "founder", "User"
    flow = DeviceFlow(app)
    code = await flow.start()
    github.browser.enter_code(code.user_code, "colleague")
    github.browser.devices[code.device_code].expires_at = 0
    with pytest.raises(LinkFailed, match=r"expired.*only founder.*\[users\]"):
        await flow.poll(code.device_code)
