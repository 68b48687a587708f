"""Checks on the names that end up in addresses, folders and git's arguments."""

import re

from github_ops.errors import InvalidName

BRANCH_PREFIX = "sayso/"

_REPO = re.compile(r"[A-Za-z0-9][\w-]{0,99}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
_LOGIN = re.compile(r"[A-Za-z0-9][\w-]{0,99}(\[bot\])?", re.ASCII)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}")
_NOT_IN_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^@$")


def check_repo(repo: str) -> str:
    if not _REPO.fullmatch(repo):
        raise InvalidName(f"{repo[:100]!r} is not a repository's name. Write it as owner/name.")
    return repo


def check_login(login: str) -> str:
    if not _LOGIN.fullmatch(login):
        raise InvalidName(f"{login[:100]!r} is not a GitHub login. Write it without @ or spaces.")
    return login


def check_branch(branch: str) -> str:
    if not 0 < len(branch.encode(errors="replace")) <= 244 or _NOT_IN_BRANCH.search(branch):
        raise InvalidName(f"{branch[:100]!r} is not a name that git allows for a branch. Check its spelling.")
    return branch


def check_object_id(value: str) -> str:
    if not _OBJECT_ID.fullmatch(value):
        raise InvalidName(f"{value[:100]!r} is not a git object's id, which is 40 hexadecimal digits.")
    return value
