"""Where a path leads, and what it means to read, write or delete it."""

import posixpath
import re
from fnmatch import fnmatchcase

from policies import grants
from policies.effects import COMPUTED, HOME, PLAIN, is_literal
from policies.paths import is_secret_file
from policies.shell import hosts
from policies.shell.context import Context

_MAX_PATH = 4096  # the kernel's own limit
_SANDBOX_HOME = "/home/sandbox"
_WILDCARD = re.compile(r"[*?\[]")
_STREAM = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|tty|fd/\d+)|/proc/self/fd/\d+")
_PRIVATE_TREE = re.compile(r"(/|/root|/home|/home/[^/]+|/Users(/[^/]+)?|/home/[^/]+/\.config)(/?\.?\*)?")
_SECRET_FOLDER = re.compile(r"/\.(ssh|aws|gnupg|kube|password-store)(/|$)")
_SECRET_SAMPLES = (
    ".env",
    ".env.local",
    ".netrc",
    ".npmrc",
    ".ssh",
    ".aws",
    "id_rsa",
    "credentials",
    "shadow",
)
_SCRATCH_FOLDER = re.compile(
    r"""builds? | build[-_.].* | .*[-_]build | cmake-build-.* | cmakefiles | dist | dist-.* | out | outputs?
    | target | obj | _site | _build | zig-(out|cache) | \.stack-work | pgdata
    | node_modules | bower_components | __pycache__ | \.[a-z]*[-_.]?cache
    | \.?venv.* | .*[-_]venv | .*\.(egg-info|dist-info|dsym) | \.?doctrees | logs?
    | \.(tox|nox|eggs|hypothesis|next|nuxt|turbo|svelte-kit|angular|vite|gradle|output|nyc_output)
    | \.(ipynb_checkpoints|docusaurus|benchmarks|build|dart_tool|expo)
    | htmlcov | \.?coverage | test[-_](results?|outputs?|reports?) | playwright-report | storybook-static
    | (.*[-_.])?(te?mp|scratch)([-_.\d*].*|dir)? | repro(duce|duction)?([-_.\d*].*)?""",
    re.VERBOSE,
)
_SCRATCH_FILE = re.compile(
    r""".*\.(py[cod]|py\[c?od?\]|o|obj|a|so|lo|class|test|dylib|dll|exe|egg|whl|tsbuildinfo|gc(da|no|ov))
    | .*\.(vo[ks]?|glob|cm[ioxa]|cmxa|hi|beam|elc|rlib|pdb|gch|sock|socket|profraw|fls|fdb_latexmk)
    | .*\.(log|log\..{1,3}|bak|orig|rej|sw[op]|pid|out|aux|toc|prof|cache) | \*\.d | .*~ | \#.*\# | \._\*
    | \*?\.ds_store | thumbs\.db | core | \.coverage.*
    | (debug|verify)[-_].* | test[-_](issue|repro|bug|debug).*""",
    re.VERBOSE,
)
_RUNTIME_FILE = re.compile(r"(/var)?/run/[\w./-]+\.(pid|sock)")
_FILE_NAME = re.compile(r"[^*?\[]+\.(?!git$|js$)[A-Za-z][A-Za-z0-9]{1,5}|[^*?\[]+\.(c|h|js)")


def resolve(context: Context, word: str) -> list[str]:
    """The absolute paths that a word may mean. One that cannot be known starts with a marker."""
    if word == "~" or word.startswith("~/"):
        word = HOME + word[1:]
    elif within(word, _SANDBOX_HOME) and not within(context.workspace, _SANDBOX_HOME):
        word = HOME + word.removeprefix(_SANDBOX_HOME)
    elif re.match(r"~[a-z+-]", word):
        word = "/home/" + word[1:]
    if word.startswith(COMPUTED) or len(word) > _MAX_PATH:
        return [COMPUTED + word[-200:].lstrip(COMPUTED)]
    paths = []
    for directory in context.directories:
        path = posixpath.normpath(posixpath.join(directory, word)).replace("//", "/")
        if not path.startswith("/") or len(path) > _MAX_PATH:
            path = COMPUTED + "/" + word
        paths.append(path)
        paths += [real + path[len(alias) :] for alias, real in context.origins.items() if within(path, alias)]
    return paths


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_local(context: Context, path: str) -> bool:
    """Whether a resolved path is in the workspace or a temporary folder."""
    return within(path, context.workspace) or _temporary(context, path) is not None


def in_home(context: Context, path: str) -> bool:
    """Whether a resolved path is in a home that is the sandbox's own."""
    return context.private and within(path, HOME)


def change_directory(context: Context, word: str) -> None:
    context.directories = tuple(dict.fromkeys(resolve(context, word)))[-4:]


def see(context: Context, word: str) -> None:
    """The file's name or size is seen, but not its content."""
    for path in resolve(context, word):
        if not _operator_allows(context, path) and _SECRET_FOLDER.search(path):
            context.add("secret-file", word, grants=grants.named("list", path))


def read(context: Context, word: str) -> None:
    _socket(context, word)
    for path in resolve(context, word):
        if _operator_allows(context, path):
            continue
        private = _PRIVATE_TREE.fullmatch(path) and not within(path, context.workspace)
        if _may_be_secret(path) or (private and not re.fullmatch(r"/home/[^/]+\.\w+", path)):
            context.add("secret-file", word, grants=grants.named("read", path))
        elif re.match(r"/dev/([shv]d[a-z]|nvme|k?mem)", path):
            context.add("privilege", word)


def write(context: Context, word: str, *, secrets: bool = True) -> None:
    for path in resolve(context, word):
        if _STREAM.fullmatch(path) or word == "-" or _operator_allows(context, path):
            continue
        if _socket(context, path):
            continue
        secret = _may_be_secret(path) and (secrets or not is_local(context, path))
        # Whoever wrote a file knows what it holds, so reading it back needs no second card.
        own_file = () if has_wildcard(path) else grants.named("write", path) + grants.named("read", path)
        if path.startswith(COMPUTED):
            context.add("unknown-path", word)
        elif not is_local(context, path) and not in_home(context, path):
            context.add("outside-workspace", path, grants=own_file if secret else grants.write_under(path))
        elif _is_gits_own(path):
            context.add("git-config", word, grants=own_file[:1] if "/hooks/" in path else ())
        elif secret:
            context.add("secret-file", word, grants=own_file)
        else:
            context.add("changes-files", word)


def _socket(context: Context, path: str) -> bool:
    """Bash opens a connection for `/dev/tcp/HOST/PORT`."""
    if found := re.match(r"/dev/(?:tcp|udp)/(.*)", path, re.S):
        context.add("runs-code" if hosts.is_own(context, found[1].replace("/", ":")) else "network", path)
    return found is not None


def delete(context: Context, word: str, *, recursive: bool) -> None:
    for path in resolve(context, word):
        if _operator_allows(context, path):
            continue
        if _is_disposable(context, path, recursive):
            context.add("changes-files", word)
        elif not recursive and is_literal(path) and _RUNTIME_FILE.fullmatch(path):
            write(context, path)
        else:
            context.add("deletes-files", "the workspace" if path == context.workspace else word)


def is_scratch(name: str) -> bool:
    """Whether a file or folder of this name, or pattern, is build output or a leftover."""
    name = name.lower()
    return len(name) < 256 and bool(_SCRATCH_FOLDER.fullmatch(name) or _SCRATCH_FILE.fullmatch(name))


def has_wildcard(word: str) -> bool:
    return _WILDCARD.search(word) is not None


def _is_disposable(context: Context, path: str, recursive: bool) -> bool:
    if within(context.workspace, path) or COMPUTED in path:
        return False
    if in_home(context, path) and not within(path, context.workspace):
        return _is_disposable_in_home(path, recursive)
    if not within(path, context.workspace):
        rest = _temporary(context, path)
        if rest is None or (has_wildcard(path) and _covers(path, context.workspace)):
            return False
        # People's uploads are in the temporary folder too.
        return bool(rest.strip("*/.")) and rest.rstrip("/*") != "uploads" and not rest.startswith(PLAIN)
    *folders, name = path[len(context.workspace) :].strip("/").split("/")
    if ".git" in (*folders, name):
        return name.endswith(".lock")
    if any(len(folder) < 256 and _SCRATCH_FOLDER.fullmatch(folder.lower()) for folder in folders):
        return True
    if is_scratch(name) and not (recursive and name == "core"):
        return True
    if has_wildcard(path[len(context.workspace) :]) or is_secret_file(path):
        return False
    return not recursive or (is_literal(name) and _FILE_NAME.fullmatch(name) is not None)


def _is_disposable_in_home(path: str, recursive: bool) -> bool:
    """Tools keep caches and settings in hidden folders. Any other folder there may be someone's work."""
    top = path.removeprefix(HOME).strip("/").partition("/")[0]
    if not top or has_wildcard(top) or _may_be_secret(path):
        return False
    if not is_literal(top):
        return top == PLAIN + "XDG_CACHE_HOME"
    return top.startswith(".") or is_scratch(top) or not (recursive or has_wildcard(path))


def _covers(pattern: str, path: str) -> bool:
    return all(map(fnmatchcase, path.split("/"), pattern.split("/")))


def _temporary(context: Context, path: str) -> str | None:
    """The rest of a path that is inside a temporary folder."""
    for folder in (context.tmpdir, "/tmp", "/var/tmp", "/dev/shm"):
        if within(path, folder):
            return path[len(folder) + 1 :]
    return None


def _is_gits_own(path: str) -> bool:
    if path.endswith("/.git/info/exclude"):
        return False
    return path.startswith((f"{HOME}/.gitconfig", f"{HOME}/.config/git/")) or any(
        part.lower() == ".git" or (part.startswith(".g") and fnmatchcase(".git", part)) or part == ".husky"
        for part in path.split("/")
    )


def _may_be_secret(path: str) -> bool:
    if is_secret_file(path):
        return True
    if not has_wildcard(path):
        return False
    # `.env*` and `.e?v` aim at a secret file; `*` and `*.py` do not.
    parts = path.split("/")
    for index, part in enumerate(parts):
        if has_wildcard(part) and (part.startswith(".") or len(part.strip("*?.")) > 2):
            for sample in _SECRET_SAMPLES:
                guess = "/".join([*parts[:index], sample, *parts[index + 1 :]])
                if fnmatchcase(sample, part) and is_secret_file(guess):
                    return True
    return is_secret_file(path.rstrip("*"))


def _operator_allows(context: Context, path: str) -> bool:
    if not context.rules.rules:
        return False
    spellings = [path, path.replace(HOME, "~", 1)]
    if within(path, context.workspace):
        spellings = [path[len(context.workspace) :].lstrip("/")]
    return context.apply([rule for rule in context.rules.rules if any(map(rule.matches_path, spellings))])
