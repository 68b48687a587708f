import pytest

from policies.file_kinds import file_kind


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        ("lock", "uv.lock web/package-lock.json pnpm-lock.yaml go.sum Cargo.lock"),
        ("dependencies", "pyproject.toml api/requirements-dev.txt Gemfile app/build.gradle.kts"),
        ("check-config", "tests/conftest.py vitest.config.ts Makefile"),
        ("test", "tests/data.json a/b_test.go src/a.spec.ts src/main/OrderTest.java spec/a.rb"),
        ("generated", "api/kv.pb.go static/app.min.js dist/index.js"),
        ("docs", "README.md docs/a.rst LICENSE"),
        ("source", "src/contest.py latest/app.js src/lock.rs src/license_check.py src/Latest.java"),
    ],
)
def test_a_file_is_known_by_its_name(kind, paths):
    assert {path: file_kind(path) for path in paths.split()} == dict.fromkeys(paths.split(), kind)
