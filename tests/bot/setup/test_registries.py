from bot.config import Policy
from bot.setup.registries import check_registries
from tests.standins.registry import TOKEN, PackageRegistry


async def test_doctor_names_a_wrong_or_missing_credential_and_an_absent_registry():
    async def checks(url, *tokens):
        sections = {f"r{n}": {"kind": "node", "url": url, "token": token} for n, token in enumerate(tokens)}
        return await check_registries(Policy(registries=sections))

    async with PackageRegistry() as registry:
        good, wrong, unset = await checks(registry.url, TOKEN, "wrong-credential", "${NO_SUCH_VARIABLE}")
    [absent] = await checks(registry.url, TOKEN)
    assert [each.status for each in (good, wrong, unset, absent)] == ["ok", "failed", "failed", "failed"]
    assert "refuses its credential" in wrong.detail and "cannot be reached" in absent.detail
    assert "NO_SUCH_VARIABLE" in repr(unset) and "wrong-credential" not in repr(wrong)
