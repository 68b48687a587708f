"""Finds a likely recipe in a commit. Its files only select commands from Sayso's table; they supply none."""

import asyncio
import fnmatch
import json
import re
import shlex
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.workspace.environments.commit_files import CommitFiles
from bot.workspace.environments.package_managers import (
    Condition,
    Language,
    PackageManager,
    Step,
    Table,
    load_table,
)
from bot.workspace.environments.recipe import Recipe
from policies import expand_hosts

MAX_DEPTH = 3
MAX_FOLDERS = 200
MAX_PROJECTS = 12
MAX_MANIFEST_CHARS = 1_000_000
# Folders whose manifests describe something other than the repository's own code.
_NOT_A_PROJECT = re.compile(
    r"\..*|_.*|node_modules|vendor|third[-_]party|docs?|examples?|samples?|demos?|templates?|playgrounds?"
    r"|fixtures?|tests?|testdata|spec|e2e|bench(marks?)?|fuzz",
    re.IGNORECASE,
)
# A folder's name goes into a command and onto a card, so only plain ones are used.
_PLAIN_NAME = re.compile(r"\w[\w@+. -]*")


@dataclass(frozen=True)
class Project:
    folder: str  # "." for the repository's root
    manager: str
    language: str
    programs: tuple[str, ...]  # what the sandbox must already have
    setup: tuple[str, ...]
    inputs: tuple[str, ...]
    hosts: tuple[str, ...]
    checks: tuple[str, ...]

    def __str__(self) -> str:
        return self.manager if self.folder == "." else f"{self.manager} in {self.folder}/"


@dataclass(frozen=True)
class Detected:
    projects: Sequence[Project] = ()
    unavailable: Sequence[Project] = ()  # those whose toolchain the sandbox lacks
    left_out: Sequence[Project] = ()  # those past MAX_PROJECTS

    @property
    def recipe(self) -> Recipe:
        if not self.projects:
            return Recipe()
        steps = [step for project in self.projects for step in project.setup]
        return Recipe(
            setup=" &&\n".join(map(_grouped, dict.fromkeys(steps))),
            setup_inputs=tuple(dict.fromkeys(name for project in self.projects for name in project.inputs)),
            hosts=expand_hosts(host for project in self.projects for host in project.hosts),
            checks=tuple(check for project in self.projects for check in project.checks),
        )


async def detect(files: CommitFiles, toolchains: Collection[str]) -> Detected:
    """`toolchains` are the programs that the sandbox has."""
    table = load_table()
    folders = await asyncio.to_thread(_candidate_folders, files.blobs, table)
    read = {name for each in table.conditions if each.key or each.matches for name in each.file}
    paths = [str(folder / name) for folder in folders for name in sorted(read)]
    texts = await files.texts([path for path in paths if path in files.blobs])

    def plan_all() -> list[Project]:
        entries = _entries_by_folder(files.blobs)
        found = _projects((_Folder(path, entries, texts) for path in folders), table)
        return [_plan(folder, manager, table.languages[manager.language]) for folder, manager in found]

    projects = await asyncio.to_thread(plan_all)
    usable = [project for project in projects if set(project.programs) <= set(toolchains)]
    unavailable = [project for project in projects if project not in usable]
    return Detected(usable[:MAX_PROJECTS], unavailable, usable[MAX_PROJECTS:])


def _candidate_folders(paths: Iterable[str], table: Table) -> list[PurePosixPath]:
    """The root, then the folders that hold a manifest, shallowest first."""
    markers = {name for manager in table.managers for each in manager.when for name in each.file}
    found = {PurePosixPath(path).parent for path in paths if path.rpartition("/")[2] in markers}
    usable = [
        folder
        for folder in found | {PurePosixPath()}
        if len(folder.parts) <= MAX_DEPTH
        and all(_PLAIN_NAME.fullmatch(part) and not _NOT_A_PROJECT.fullmatch(part) for part in folder.parts)
    ]
    return sorted(usable, key=lambda folder: (len(folder.parts), folder))[:MAX_FOLDERS]


def _entries_by_folder(paths: Iterable[str]) -> dict[str, set[str]]:
    """What each folder near the root holds. A subfolder's name ends in a slash."""
    entries: dict[str, set[str]] = {}
    for path in paths:
        parts = path.split("/", MAX_DEPTH + 2)
        for depth, name in enumerate(parts[: MAX_DEPTH + 2]):
            entry = name if depth == len(parts) - 1 else f"{name}/"
            entries.setdefault("/".join(parts[:depth]) or ".", set()).add(entry)
    return entries


@dataclass(frozen=True)
class _Folder:
    path: PurePosixPath
    entries: Mapping[str, set[str]]
    texts: Mapping[str, str]

    def has(self, pattern: str) -> bool:
        target = self.path / pattern
        names = self.entries.get(str(target.parent), ())
        return bool(fnmatch.filter(names, target.name + "/" * pattern.endswith("/")))

    def meets(self, conditions: Sequence[Condition]) -> dict[str, str] | None:
        """The values that the first condition which holds gives to a command."""
        for condition in conditions:
            if (file := next(filter(self.has, condition.file), None)) is None:
                continue
            text = self.texts.get(str(self.path / file), "")[:MAX_MANIFEST_CHARS]
            value = _look_up(file, text, condition.key) if condition.key else text
            if value is not None and condition.matches is None:
                return {"file": file}
            if value is not None and condition.matches and (match := condition.matches.search(value)):
                return {"file": file, **match.groupdict()}
        return None

    def fitting(self, steps: Iterable[Step], values: Mapping[str, str]) -> Iterator[Step]:
        """Each step whose conditions hold, with its command filled in."""
        taken = set()
        for step in steps:
            found = self.meets(step.when) if step.when else {}
            if found is not None and (step.once is None or step.once not in taken):
                taken.add(step.once)
                yield step.model_copy(update={"run": _fill(step.run, {**values, **found})})


def _fill(command: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: values[name[1]], command)


def _look_up(file: str, text: str, key: str) -> str | None:
    """None also for a file that does not parse: the package manager will say what is wrong with it."""
    try:
        value: object = json.loads(text) if file.endswith(".json") else tomllib.loads(text)
    except (ValueError, RecursionError):
        return None
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            return None
        value = value[part]
    return "\n".join(value) if isinstance(value, dict) else str(value)


def _projects(folders: Iterable[_Folder], table: Table) -> Iterator[tuple[_Folder, PackageManager]]:
    workspaces: set[tuple[PurePosixPath, str]] = set()
    for folder in folders:
        for language in table.languages:
            managers = [manager for manager in table.managers if manager.language == language]
            fit = [manager for manager in managers if folder.meets(manager.declared)]
            fit += [manager for manager in managers if folder.meets(manager.when)]
            if not fit:
                continue
            is_member = any((parent, language) in workspaces for parent in folder.path.parents)
            if is_member and not any(map(folder.has, fit[0].locks)):
                continue
            if folder.meets(fit[0].workspace):
                workspaces.add((folder.path, language))
            yield folder, fit[0]


def _plan(folder: _Folder, manager: PackageManager, language: Language) -> Project:
    values = {
        "run": manager.run,
        "options": "".join(step.run for step in folder.fitting(manager.options, {})),
    }
    tool = list(folder.fitting(manager.tool, values))[:1]
    checks = [step.run for step in folder.fitting(manager.checks or language.checks, values)][:1]
    steps = [next(folder.fitting(manager.install, values))]
    steps += [step for step in folder.fitting(manager.extras, values) if step.checks_use in "".join(checks)]
    below = f"{folder.path}/**/" if folder.path.parts else ""
    return Project(
        str(folder.path),
        manager.name,
        manager.language,
        programs=(*language.programs, *(program for step in steps for program in step.programs)),
        setup=(*(step.run for step in tool), *(_in_folder(folder.path, step.run) for step in steps)),
        inputs=tuple(below + pattern for pattern in (*language.inputs, *manager.inputs)),
        hosts=(*language.hosts, *(host for step in (*tool, *steps) for host in step.hosts)),
        checks=tuple(_in_folder(folder.path, check) for check in checks),
    )


def _in_folder(folder: PurePosixPath, command: str) -> str:
    return f"(cd {shlex.quote(str(folder))} && {_grouped(command)})" if folder.parts else command


def _grouped(command: str) -> str:
    """So that an `||` in it cannot make up for the failure of an earlier step."""
    return f"{{ {command}; }}" if "||" in command and not command.startswith("(") else command
