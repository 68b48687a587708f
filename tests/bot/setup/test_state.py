from bot.config import Settings
from bot.setup.state import check_database, check_files


def test_a_key_that_every_sandbox_could_read_is_a_failure(tmp_path):
    def failures(key):
        return [
            each.name for each in check_files(Settings(home=tmp_path, commit_signing_key=key)) if each.failed
        ]

    assert failures("/usr/local/share/sayso/key") == ["secret files"]
    assert failures("/usr/local/etc/sayso/key") == []


async def test_a_postgres_that_is_down_is_named_without_its_password(tmp_path):
    url = f"postgresql://sayso:sample-word@/sayso?host={tmp_path}"
    [check] = await check_database(Settings(home=tmp_path, database_url=url))
    assert (check.status, "SAYSO_DATABASE_URL" in check.fix) == ("failed", True)
    assert "sample-word" not in check.detail
