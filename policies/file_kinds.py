"""What kind of file a path is, which tells a reviewer where to look first. Judged by name alone."""

from functools import cache
from typing import Literal

from pathspec import GitIgnoreSpec

from policies.paths import fold

FileKind = Literal["lock", "generated", "dependencies", "check-config", "test", "docs", "source"]

# The first that matches counts.
_PATTERNS: tuple[tuple[FileKind, str], ...] = (
    (
        "lock",
        """*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json npm-shrinkwrap.json go.sum
        go.work.sum package.resolved pylock*.toml .terraform.lock.hcl""",
    ),
    (
        "dependencies",
        """pyproject.toml setup.py requirements*.txt requirements*.in **/requirements/*.txt constraints*.txt
        pipfile environment.y*ml package.json pnpm-workspace.yaml go.mod cargo.toml gemfile *.gemspec pom.xml
        build.gradle* libs.versions.toml composer.json *.csproj directory.packages.props mix.exs pubspec.yaml
        package.swift podfile""",
    ),
    (
        "check-config",
        """conftest.py sitecustomize.py pytest.ini tox.ini noxfile.py setup.cfg .coveragerc mypy.ini ruff.toml
        .ruff.toml .flake8 jest.config.* jest.setup.* vitest.config.* vitest.setup.* playwright.config.*
        karma.conf.* .mocharc* .eslintrc* eslint.config.* tsconfig*.json .rspec phpunit.xml* .golangci.y*ml
        makefile justfile rakefile""",
    ),
    (
        "test",
        """test/ tests/ spec/ __tests__/ __snapshots__/ testdata/ e2e/ test_*.* tests.py *_test.* *_tests.*
        *.test.* *.spec.* *_spec.* *.snap *.feature *.bats""",
    ),
    (
        "generated",
        """*.min.js *.min.css *.map *.pb.go *_pb2.py *_pb2.pyi *_pb2_grpc.py *.generated.* *_generated.*
        *.gen.* *.g.dart *.designer.cs generated/ __generated__/ /dist/ /vendor/ node_modules/""",
    ),
    ("docs", "*.md *.rst *.adoc license license.txt changelog"),
)


@cache
def _specs() -> tuple[tuple[FileKind, GitIgnoreSpec], ...]:
    return tuple((kind, GitIgnoreSpec.from_lines(patterns.split())) for kind, patterns in _PATTERNS)


def file_kind(path: str) -> FileKind:
    if path.endswith(("Test.java", "Tests.java", "Test.kt", "Test.php", "Tests.cs", "Tests.swift")):
        return "test"
    folded = fold(path).replace("\n", "_")
    return next((kind for kind, spec in _specs() if spec.match_file(folded)), "source")
