"""The files in which a repository tells coding agents its conventions."""

from collections.abc import Iterable

ROOT_GUIDES = (
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    ".github/copilot-instructions.md",
    ".cursorrules",
)
_FOLDER_GUIDES = ("agents.md", "claude.md")
_NOT_THE_TEAMS = frozenset({".claude", "node_modules", "vendor", "third_party"})


def folder_guides(paths: Iterable[str]) -> list[str]:
    """The one guide of each folder below the root that has any, outermost first."""
    guides: dict[str, str] = {}
    for path in sorted((p for p in paths if p.lower().endswith(_FOLDER_GUIDES)), key=str.lower):
        *folders, name = path.split("/")
        if folders and name.lower() in _FOLDER_GUIDES and _NOT_THE_TEAMS.isdisjoint(folders):
            guides.setdefault("/".join(folders), path)
    return sorted(guides.values(), key=lambda path: path.count("/"))
