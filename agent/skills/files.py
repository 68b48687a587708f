"""Reads skills from disk."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent.errors import SkillError
from agent.messages import storable

MAX_TEXT = 200_000
MAX_FRONT_MATTER = 10_000
MAX_DESCRIPTION = 1024
MAX_FILES = 200
MAX_FILE_BYTES = 20 * 1024 * 1024
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
FIELD = re.compile(r"^(\w+)[ \t]*:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    text: str = field(repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # those beside a SKILL.md


def read_skills(path: Path) -> list[Skill]:
    """A Markdown file, a folder with a SKILL.md, or a folder that holds either kind."""
    try:
        if single := _main_file(path) if path.is_dir() else path:
            return [_read(single)]
        inside = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith(".")]
        found = [_main_file(entry) if entry.is_dir() else entry for entry in inside]
        skills = [_read(f) for f in found if f and f.suffix.lower() == ".md" and f.stem.lower() != "readme"]
    except OSError as error:
        raise SkillError(f"Cannot read the skill at {error.filename or path}: {error.strerror}.") from error
    if not skills:
        raise SkillError(f"The folder {path} holds no skill. Add a .md file, or a folder with a SKILL.md.")
    return skills


def _main_file(folder: Path) -> Path | None:
    return next((entry for entry in folder.iterdir() if entry.name.lower() == "skill.md"), None)


def _read(path: Path) -> Skill:
    if path.suffix.lower() not in (".md", ".markdown") or not path.is_file():
        raise SkillError(f"The skill {path} is not a Markdown file. Give a file that ends in .md.")
    if path.stat().st_size > MAX_TEXT:
        raise SkillError(
            f"The skill {path} is over {MAX_TEXT:,} bytes. Move the detail to files beside a SKILL.md."
        )
    text = storable(re.sub(r"\r\n?", "\n", _decode(path.read_bytes())))
    front = FRONT_MATTER.match(text[:MAX_FRONT_MATTER])
    fields = _fields(front[1]) if front else {}
    text = text[front.end() if front else 0 :].strip()
    if not text:
        raise SkillError(f"The skill {path} is empty. Write its instructions in it.")
    folder = path.absolute().parent if path.name.lower() == "skill.md" else None
    name = "-".join((fields.get("name") or (folder.resolve().name if folder else path.stem)).lower().split())
    if not NAME.fullmatch(name):
        raise SkillError(
            f"{name[:80]!r} cannot name the skill {path}. Use up to 64 letters, digits, _ . or -."
        )
    prose = re.sub(r"(?m)^#.*$", "", text).strip().partition("\n\n")[0] or text.lstrip("# ")
    description = " ".join((fields.get("description") or prose).split())[:MAX_DESCRIPTION]
    return Skill(name, description, text, _files_beside(path) if folder else {})


def _decode(data: bytes) -> str:
    from bs4 import UnicodeDammit  # slow to import

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _fields(front_matter: str) -> dict[str, str]:
    import yaml

    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # builds only text, lists and mappings
    except (yaml.YAMLError, RecursionError):
        fields = None
    if not isinstance(fields, dict):  # such as a description with a colon in it and no quotes
        fields = {key: value.strip().strip("\"'") for key, value in FIELD.findall(front_matter)}
    return {key.lower(): storable(value.strip()) for key, value in fields.items() if isinstance(value, str)}


def _files_beside(main: Path) -> dict[str, bytes]:
    """Hidden files and symlinks stay behind, since they may hold or lead to secrets."""
    files: dict[str, bytes] = {}
    size, folders = 0, [main.parent]
    for folder in folders:
        for entry in sorted(folder.iterdir()):
            if (
                entry == main
                or entry.name.startswith(".")
                or entry.name == "__pycache__"
                or entry.is_symlink()
            ):
                continue
            if entry.is_dir():
                folders.append(entry)
            elif entry.is_file():
                size += entry.stat().st_size
                if size > MAX_FILE_BYTES or len(files) == MAX_FILES:
                    raise SkillError(
                        f"The skill in {main.parent} has more than {MAX_FILES} files or "
                        f"{MAX_FILE_BYTES // 2**20} MB. Give it a folder of its own, with only what it needs."
                    )
                files[entry.relative_to(main.parent).as_posix()] = entry.read_bytes()
    return files
