import pytest

from policies import is_secret_file, sensitive


@pytest.mark.parametrize(
    "path",
    [".env", "api/.ENV.production", "prod.env", "a/id_ed25519", "tls.key", "/root/.ssh/config", ".npmrc"],
)
def test_secret_files_are_known_by_name(path):
    assert is_secret_file(path)


@pytest.mark.parametrize(
    "path", [".env.example", ".env.local.sample", "id_rsa.pub", "secrets.py", "env", "src/credentials.ts", ""]
)
def test_samples_and_source_are_not_secret(path):
    assert not is_secret_file(path)


def test_sensitive_paths_come_with_their_reason():
    ordinary = ["src/app.py", "docs/deploy.md", "src/deploy/plan.py", ".github/ISSUE_TEMPLATE/bug.md"]
    expected = {
        ".GitHub/Workflows/ci.yml": "CI",
        ".github/workflows/a\nb.yml": "CI",
        "docs/CODEOWNERS": "review",
        "api/Dockerfile": "deployed",
        ".env": "secrets",
        "Infra/db/main.sql": "list",
    }
    found = sensitive([*ordinary, *expected], [" infra/** ", "!.github/**"])
    assert list(found) == list(expected)
    assert all(word in found[path] for path, word in expected.items())
