"""Files that hold secrets, and files whose change deserves a fresh look."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

_SAMPLE = re.compile(r"[._-](example|sample|template|tmpl|dist|defaults?|schema|pub)(\.|$)")
_SOURCE = re.compile(r"\.(py|pyi|[cm]?[jt]sx?|go|rs|java|kt|rb|php|c|h|cc|cpp|cs|md|rst|html)$")
_SECRET_NAME = re.compile(
    r"""\.env([._-].*)? | .*\.env | \.envrc | \.dev\.vars
    | id_(rsa|dsa|ecdsa|ed25519).* | ssh_host_.*_key
    | .*\.(pem|key|p12|pfx|p8|jks|keystore|ppk|kdbx|keytab|tfstate|tfstate\.backup|ovpn)
    | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.my\.cnf | \.htpasswd | \.git-credentials | \.dockercfg
    | \.s3cfg | \.boto | \.vault[-_](token|pass.*) | \.[a-z]+_history | kubeconfig | terraform\.tfvars
    | \.?credentials(\.(json|ya?ml|toml|ini|xml|csv|txt|db))? | .*[_-]credentials\.json
    | \.?secrets?(\.[a-z]+)?\.(json|ya?ml|toml|ini|txt|properties|tfvars) | \.secrets?
    | (client_secret|service[-_]?account).*\.json | secring\.gpg
    | (.*[._-])?(token|api[_-]?keys?|private[_-]key|passwords?)\.(txt|json)""",
    re.VERBOSE,
)
_SECRET_PLACE = re.compile(
    r"""(^|/)\.(ssh|aws|gnupg|kube|azure|password-store|secrets)(/|$)
    | (^|/)\.docker(/config\.json)?$ | (^|/)\.config/(gh|gcloud|hub|rclone|op)(/|$)
    | (^|/)\.m2/settings.*\.xml$ | (^|/)secrets/[^/]*\.(json|ya?ml|toml|txt)$
    | ^/etc/(g?shadow-?|sudoers(\.d.*)?|master\.passwd|ssl/private.*|security/opasswd)$
    | ^/proc/.*/(environ|mem)$ | ^(/var)?/run/secrets(/|$) | /keyrings(/login.*)?$ | /library/keychains""",
    re.VERBOSE,
)
_SENSITIVE = (
    (
        "is CI configuration, which runs with the repository's secrets",
        """**/.github/workflows/** **/.github/actions/** .github/workflows .github/actions .gitlab-ci.yml
        .gitlab/ci/** .circleci .buildkite .ci .travis.yml jenkinsfile* azure-pipelines*.y*ml .drone.yml
        bitbucket-pipelines.yml cloudbuild.y*ml buildspec.y*ml appveyor.yml .woodpecker* .teamcity""",
    ),
    ("decides who must review changes", "codeowners .github/settings.yml .mergify.yml"),
    (
        "decides what tools fetch or run by themselves",
        """.gitmodules .lfsconfig .husky .githooks .pre-commit-config.yaml .devcontainer
        .github/dependabot.y*ml renovate.json* sayso.toml""",
    ),
    (
        "decides how the project is deployed",
        """dockerfile dockerfile.* *.dockerfile containerfile docker-compose*.y*ml compose.y*ml *.tf *.tfvars
        /deploy/ /deployment/ /k8s/ /kubernetes/ /helm/ deploy.sh deploy.y*ml chart.yaml kustomization.y*ml
        procfile fly.toml vercel.json netlify.toml render.yaml serverless.y*ml wrangler.toml /app.yaml
        pulumi*.yaml""",
    ),
)


def fold(path: str) -> str:
    """One spelling for a name, whatever its case and however its accents were typed."""
    return unicodedata.normalize("NFC", path.lower())


def is_secret_file(path: str) -> bool:
    """Whether a file of this name usually holds credentials: `.env` does, `.env.example` does not."""
    path = posixpath.normpath(path.lower())
    name = posixpath.basename(path)
    if _SAMPLE.search(name):
        return False
    if _SECRET_PLACE.search(path):
        return True
    return bool(_SECRET_NAME.fullmatch(name)) and not _SOURCE.search(name) and name != "cacert.pem"


def sensitive(paths: Iterable[str], extra_patterns: Iterable[str] = ()) -> dict[str, str]:
    """Each sensitive path of a repository, with a sentence that says why.

    `extra_patterns` are gitignore-style. They add to the built-in list and cannot subtract from it.
    """
    groups = [(why, GitIgnoreSpec.from_lines(patterns.split())) for why, patterns in _SENSITIVE]
    extra = GitIgnoreSpec.from_lines(fold(pattern.strip()).removeprefix("./") for pattern in extra_patterns)
    groups.append(("is on this repository's list of sensitive paths", extra))
    found = {}
    for path in paths:
        # Git allows a newline in a name, and the patterns' wildcards would stop at it.
        folded = fold(path).replace("\n", "_")
        why = next((why for why, spec in groups if spec.match_file(folded)), None)
        if why is None and is_secret_file(path):
            why = "is a kind of file that usually holds secrets"
        if why:
            found[path] = f"This file {why}."
    return found
