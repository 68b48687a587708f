import json
import subprocess

import pytest

from bot.config import RepoPolicy
from bot.workspace.environments.briefing import briefing
from bot.workspace.environments.commit_files import CommitFiles
from bot.workspace.environments.detection import MAX_PROJECTS, detect
from bot.workspace.environments.package_managers import load_table
from bot.workspace.environments.recipe import Recipe
from github_ops import Staging

TESTED = json.dumps({"scripts": {"test": "vitest run"}})
PROJECT = '[project]\nname = "app"\n'


@pytest.fixture
def committed(tmp_path):
    async def commit(files):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        script = "git init -q && git add --force --all && git write-tree"
        tree = subprocess.check_output(script, shell=True, cwd=folder, text=True).strip()
        return await CommitFiles.list(Staging(folder / ".git", None), tree)

    return commit


@pytest.fixture
def detected(committed):
    async def run(files, toolchains=None):
        found = await detect(
            await committed(files), load_table().programs if toolchains is None else toolchains
        )
        assert subprocess.run(["bash", "-n", "-c", found.recipe.setup]).returncode == 0
        return found

    return run


def package(**fields):
    return json.dumps(json.loads(TESTED) | fields)


@pytest.mark.parametrize(
    ("files", "manager", "in_setup", "check", "host"),
    [
        (
            {"uv.lock": "", "pyproject.toml": f"{PROJECT}[dependency-groups]\ntests = ['pytest']"},
            *("uv", "uv sync --frozen --all-packages --group tests", "uv run --no-sync python -m pytest -q"),
            "pypi.org",
        ),
        (
            {"pyproject.toml": "[tool.uv]\n", ".python-version": "3.13\n", "tests/test_a.py": ""},
            *("uv", 'uv sync --python "$(uv python find', "uv run --no-sync python -m pytest -q"),
            "releases.astral.sh",
        ),
        (
            {"pyproject.toml": "[tool.poetry]\n", "tests/test_a.py": ""},
            *("Poetry", "poetry install", ".venv/bin/python -m pytest -q", "pypi.org"),
        ),
        (
            {"requirements.txt": "", "requirements-dev.txt": "", "manage.py": ""},
            *("pip", "-r requirements-dev.txt", ".venv/bin/python manage.py test", "pypi.org"),
        ),
        (
            {"pyproject.toml": f"{PROJECT}optional-dependencies.test = []\n", "test_app.py": ""},
            *("pip", "pip install -e '.[test]'", ".venv/bin/python -m pytest -q", "files.pythonhosted.org"),
        ),
        (
            {"package.json": TESTED, "package-lock.json": ""},
            "npm",
            "npm ci",
            "CI=true npm test",
            "registry.npmjs.org",
        ),
        ({"package.json": TESTED}, "npm", "--no-package-lock", "CI=true npm test", "registry.npmjs.org"),
        (
            {"package.json": package(packageManager="pnpm@9.1.0+sha512.ab"), "yarn.lock": ""},
            *("pnpm", "pnpm@9.1.0 &&", "CI=true pnpm test", "registry.npmjs.org"),
        ),
        (
            {"package.json": TESTED, "pnpm-lock.yaml": "lockfileVersion: '6.0'\r\n"},
            *("pnpm", "pnpm@8", "CI=true pnpm test", "registry.npmjs.org"),
        ),
        (
            {"package.json": TESTED, "yarn.lock": ""},
            "Yarn",
            "--frozen-lockfile",
            "CI=true yarn test",
            "registry.yarnpkg.com",
        ),
        (
            {"package.json": TESTED, "yarn.lock": "__metadata:\n"},
            "Yarn",
            "--immutable",
            "CI=true yarn test",
            "repo.yarnpkg.com",
        ),
        ({"go.mod": ""}, "Go", "go mod download", "go test ./...", "proxy.golang.org"),
        (
            {"Cargo.toml": "", "Cargo.lock": ""},
            *("Cargo", "cargo fetch --locked", "cargo test --workspace --offline", "index.crates.io"),
        ),
        ({"pom.xml": ""}, "Maven", "mvn -B", "mvn -B -q -o test", "repo.maven.apache.org"),
        (
            {"build.gradle.kts": "", "gradlew": ""},
            *("Gradle", "gradlew", "bash gradlew --no-daemon --offline test", "services.gradle.org"),
        ),
        (
            {"Gemfile": "", "spec/a_spec.rb": ""},
            "Bundler",
            "bundle install",
            "bundle exec rspec",
            "rubygems.org",
        ),
    ],
)
async def test_each_package_manager_gets_its_recipe(detected, files, manager, in_setup, check, host):
    found = await detected(files)
    assert [project.manager for project in found.projects] == [manager]
    assert in_setup in found.recipe.setup and found.recipe.checks == (check,) and host in found.recipe.hosts


async def test_a_monorepo_gets_each_project_once_and_no_example_or_workspace_member(detected):
    found = await detected(
        {
            "pyproject.toml": "[tool.ruff]\n",
            "services/the api/requirements.txt": "",
            "web/package.json": package(workspaces=["packages/*"]),
            "web/yarn.lock": "",
            "web/packages/ui/package.json": TESTED,
            "web/tool/package.json": TESTED,
            "web/tool/package-lock.json": "",
            "examples/demo/go.mod": "",
            "docs/requirements.txt": "",
            "web/node_modules/a/package.json": "",
        }
    )
    assert list(map(str, found.projects)) == ["Yarn in web/", "pip in services/the api/", "npm in web/tool/"]
    assert "(cd 'services/the api' && .venv/bin/pip install -r requirements.txt)" in found.recipe.setup
    assert found.recipe.checks == ("(cd web && CI=true yarn test)", "(cd web/tool && CI=true npm test)")
    many = await detected({f"m{number:02}/go.mod": "" for number in range(MAX_PROJECTS + 2)})
    assert (len(many.projects), len(many.left_out)) == (MAX_PROJECTS, 2)


async def test_a_repositorys_text_never_becomes_a_command(detected):
    found = await detected(
        {
            "package.json": package(
                packageManager="pnpm@1.0.0; touch planted", scripts={"test": "touch planted"}
            ),
            "$(touch planted)/go.mod": "",
            "a\ntouch planted/go.mod": "",
            "pyproject.toml": f'{PROJECT}optional-dependencies = {{"test\'; touch planted" = []}}',
        }
    )
    assert len(found.projects) == 2 and "planted" not in found.recipe.model_dump_json()


async def test_manifests_as_people_save_them_and_broken_ones(detected):
    for saved in (b"\xef\xbb\xbf" + TESTED.encode(), TESTED.encode("utf-16")):
        assert (await detected({"package.json": saved})).recipe.checks == ("CI=true npm test",)
    placeholder = package(scripts={"test": 'echo "Error: no test specified" && exit 1'})
    for text in ("{broken", "[]", "[" * 100_000, placeholder):
        found = await detected({"package.json": text})
        assert "npm install" in found.recipe.setup and not found.recipe.checks
    assert not (await detected({"README.md": "", "pyproject.toml": "= broken"})).recipe


async def test_a_missing_toolchain_is_named_with_the_operators_fix_and_the_rest_is_set_up(detected):
    found = await detected({"requirements.txt": "", "cli/go.mod": ""}, {"python3"})
    assert "go mod" not in found.recipe.setup
    told = {
        backend: briefing(Recipe(), found, {"python3": "3.11"}, backend)
        for backend in ("bubblewrap", "container")
    }
    assert all("Go in cli/ needs `go`" in text and "python3 3.11" in text for text in told.values())
    assert "`mounts`" in told["bubblewrap"] and 'image = "golang:1"' in told["container"]


async def test_only_a_change_to_an_input_or_to_what_git_ignores_changes_the_digest(committed, detected):
    files = {"web/package.json": TESTED, "web/packages/a/package.json": "{}", "web/app.js": ""}
    recipe = (await detected(files)).recipe

    async def digest(changes, recipe=recipe):
        return await recipe.cache_inputs(await committed(files | changes))

    assert await digest({"web/app.js": "new", "package.json": "{}"}) == await digest({})
    for name in ("web/packages/a/package.json", "web/package-lock.json", ".gitignore"):
        assert await digest({name: "new"}) != await digest({})
    typed = Recipe(setup="make", setup_inputs=(" ./web/app.js",))
    assert await digest({"web/app.js": "new"}, typed) != await digest({}, typed)


def test_the_operators_parts_replace_the_approved_ones():
    approved = Recipe(setup="a", setup_inputs=("a",), hosts=("a.example",), start="b", checks=("c",))
    assert approved.under(RepoPolicy()) == approved
    assert approved.under(RepoPolicy(setup="x", checks=["y"])) == Recipe(setup="x", start="b", checks=("y",))
