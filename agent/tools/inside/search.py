"""glob and grep. Arguments come as JSON on standard input; a refusal is an exit with a message."""

# Start-up time and old interpreters rule out pathlib and unquoted generics here.
# ruff: noqa: PTH111, PTH112, PTH113, PTH114, PTH118, PTH123, PTH208, UP022

import fnmatch
import json
import os
import re
import subprocess
import sys

MAX_FILES = 300
MAX_MATCHES = 100
MAX_CHARS = 12000
MAX_LINE = 300
MAX_ALTERNATIVES = 256
PIECE = 1024 * 1024
ALWAYS_SKIPPED = (".git", ".hg", ".svn")
SKIPPED_WITHOUT_GIT = ("node_modules", "__pycache__", ".venv", "venv", ".tox", ".mypy_cache", ".pytest_cache")
SECRET = re.compile(
    r"""(^|/)( \.env([._-][^/]*)? | [^/]*\.env | \.envrc | \.dev\.vars | [._]netrc | \.npmrc | \.pypirc
    | \.pgpass | \.htpasswd | \.git-credentials | \.vault[_-][^/]* | \.dockercfg | \.my\.cnf | \.s3cfg
    | \.boto | kubeconfig | \.[a-z]+_history | id_(rsa|dsa|ecdsa|ed25519)[^/]* | ssh_host_[^/]*_key
    | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|ovpn|tfvars|tfstate)(\.json|\.backup)?
    | \.?(secrets?|credentials)
    | ([^/]*[._-])?(secrets?|credentials|service[_-]?account)([._-][^/]*)?
      \.(json|ya?ml|toml|ini|txt|xml|csv|properties)
    | \.(ssh|aws|gnupg|kube|azure|secrets|password-store|config/(gh|gcloud|hub|rclone|op))/.*
    | \.docker/config\.json | \.m2/settings[^/]* | etc/g?shadow-? | run/secrets/.* )$""",
    re.IGNORECASE | re.VERBOSE,
)
SAMPLE = re.compile(r"[._-](example|sample|template|tmpl|dist|schema|pub)(\.\w+)?$", re.IGNORECASE)
POSIX_CLASSES = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\s",
    "blank": r" \t",
    "xdigit": "0-9a-fA-F",
}


def walk(root: str, depth: float = float("inf")) -> "list[str]":
    """The files under `root`, relative to it and sorted."""
    ignored = ignored_folders(root) if depth > 1 else set()
    skipped = ALWAYS_SKIPPED + (SKIPPED_WITHOUT_GIT if ignored is None else ())
    found = []
    for folder, folders, names in os.walk(root):
        prefix = "" if folder == root else os.path.relpath(folder, root) + "/"
        if prefix.count("/") + 1 >= depth:
            folders.clear()
        folders[:] = [f for f in folders if f not in skipped and f"{prefix}{f}/" not in (ignored or ())]
        found += [prefix + name for name in names]
    return sorted(found)


def ignored_folders(root: str) -> "set[str] | None":
    # A repository's own configuration could otherwise name a program for git to run.
    git = ["git", "-c", "core.fsmonitor=", "ls-files", "-zoi", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(git, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return set(os.fsdecode(listed.stdout).split("\0"))


def alternatives(pattern: str) -> "list[str]":
    """The pattern with its braces expanded."""
    done, waiting = [], [pattern]
    while waiting:
        one = waiting.pop()
        braces = re.search(r"\{([^{}]*,[^{}]*)\}", one)
        if braces:
            waiting += [
                one[: braces.start()] + part + one[braces.end() :] for part in braces.group(1).split(",")
            ]
        else:
            done.append(one)
        if len(done) + len(waiting) > MAX_ALTERNATIVES:
            sys.exit(f"The pattern has more than {MAX_ALTERNATIVES} alternatives. Use fewer braces.")
    return done


def matches(names: "list[str]", parts: "list[str]") -> bool:
    if not names or not parts:
        return not names and not parts
    if parts[0] == "**":
        return len(parts) == 1 or any(matches(names[skip:], parts[1:]) for skip in range(len(names)))
    return (names[0] == parts[0] or fnmatch.fnmatchcase(names[0], parts[0])) and matches(names[1:], parts[1:])


def glob(pattern: str, path: str) -> str:
    if not os.path.isdir(path):
        sys.exit(f"{path} is not a folder.")
    found: set[str] = set()
    for one in map(os.path.expanduser, alternatives(pattern)):
        root, parts = "/" if one.startswith("/") else path, [part for part in one.split("/") if part]
        while len(parts) > 1 and os.path.isdir(os.path.join(root, parts[0])):
            root = os.path.join(root, parts.pop(0))
        names = walk(root, float("inf") if "**" in parts else len(parts))
        found.update(os.path.normpath(f"{root}/{name}") for name in names if matches(name.split("/"), parts))
    if not found:
        return "No files match." + ("" if "/" in pattern else f" To look in subfolders, use **/{pattern}")
    more = [f"[{len(found) - MAX_FILES:,} more files. Narrow the pattern.]"] * (len(found) > MAX_FILES)
    return "\n".join(sorted(found)[:MAX_FILES] + more)


def is_secret(path: str) -> bool:
    return bool(SECRET.search(path)) and not SAMPLE.search(path)


def grep(pattern: str, path: str, include: str) -> str:
    try:
        expression = re.compile(re.sub(r"\[:(\w+):\]", lambda m: POSIX_CLASSES.get(m[1], m[0]), pattern))
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"The pattern is not a valid regular expression: {error}. Put \\ before ( [ {{ * + ?")
    files = [path]
    if not os.path.isfile(path):
        os.listdir(path)  # raises for what is missing or unreadable
        wanted = [os.path.normpath(one).split("/") for one in alternatives(include or "*")]
        names = [name for name in walk(path) if any(included(path, name, parts) for parts in wanted)]
        files = [os.path.normpath(f"{path}/{name}") for name in names]
        files = [file for file in files if os.path.isfile(file) and not os.path.islink(file)]
    shown: list[str] = []
    secret, unreadable, total = [], [], 0
    real = os.path.realpath(path)
    for file in files:
        named = file == path and is_secret(path)
        if not named and (
            is_secret(file) or is_secret(os.path.normpath(f"{real}/{os.path.relpath(file, path)}"))
        ):
            secret.append(file)  # not searched at all, as even a count of matches would give it away
            continue
        try:
            total += search(file, expression, shown)
        except OSError:
            unreadable.append(file)
    lines = shown[:] or ["No matches."]
    if total > len(shown):
        lines.append(f"[{total - len(shown):,} more matches. Narrow the pattern, path or include.]")
    for reason, skipped in (("as they may hold secrets", secret), ("as they cannot be read", unreadable)):
        if skipped:
            lines.append(
                f"[Not searched, {reason}: {', '.join(skipped[:10])}{', ...' * (len(skipped) > 10)}]"
            )
    return "\n".join(lines)


def included(path: str, name: str, parts: "list[str]") -> bool:
    return matches(os.path.normpath(f"{path}/{name}").split("/"), ["**", *parts])


def search(path: str, expression: "re.Pattern[str]", shown: "list[str]") -> int:
    """Counts the matching lines, adding them to `shown` while there is room."""
    with open(path, "rb") as raw:
        start = raw.read(8192)
    encoding = json.detect_encoding(start)  # reads a byte order mark; the sandbox has no other library
    if b"\0" in start and encoding not in ("utf-16", "utf-32"):
        return 0
    count, number = 0, 1
    with open(path, encoding=encoding, errors="replace", newline="\n") as file:
        for line in iter(lambda: file.readline(PIECE), ""):
            text = line.rstrip("\r\n")
            match = expression.search(text)
            if match:
                count += 1
                if len(shown) < MAX_MATCHES and sum(map(len, shown)) < MAX_CHARS:
                    begin = max(0, match.start() - MAX_LINE // 3) if len(text) > MAX_LINE else 0
                    end = begin + MAX_LINE
                    shown.append(
                        f"{path}:{number}:{'...' * (begin > 0)}{text[begin:end]}{'...' * (end < len(text))}"
                    )
            number += line.endswith("\n")
    return count


if __name__ == "__main__":
    job, arguments = sys.argv[1], json.load(sys.stdin)
    arguments["path"] = os.path.expanduser(arguments["path"])
    try:
        sys.stdout.buffer.write(globals()[job](**arguments).encode(errors="replace"))
    except OSError as error:
        sys.exit(f"Cannot search {arguments['path']}: {error.strerror}.")
