import shutil
import subprocess

import pytest

from bot.config import Settings
from bot.setup.state import check_commit_key, check_database, check_files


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


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
@pytest.mark.parametrize(("passphrase", "status"), [("", "ok"), ("sample words", "failed")])
async def test_a_commit_key_must_work_without_a_passphrase(tmp_path, passphrase, status):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", key], check=True)
    assert [each.status for each in await check_commit_key(Settings(commit_signing_key=key))] == [status]
