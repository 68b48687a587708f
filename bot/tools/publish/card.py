"""The publish card. All but the title and the two texts is computed from the objects that would be pushed."""

from bot.chat.cards import PULL_REQUEST, Exhibit, Question
from bot.chat.wording import count
from bot.tools.publish.publication import Publication
from github_ops import Changes, FileChange
from policies.actions import Commit, PullRequest

_MODES = {"100755": "executable", "120000": "symlink", "100644": "plain file", "160000": "submodule"}
_LISTED = 5


def totals(changes: Changes) -> str:
    return f"{count(len(changes.files), 'file')}, +{changes.added:,} −{changes.removed:,}"


def publish_question(publication: Publication, warnings: tuple[str, ...]) -> Question:
    proposal, plan = publication.proposal, publication.proposal.plan
    kinds = [action.kind for action in publication.actions]
    pull = next((action for action in publication.actions if isinstance(action, PullRequest)), None)
    if publication.pull:
        heading = f"Update pull request #{publication.pull.number}?"
    else:
        heading = f"Publish this as a {'draft ' if pull and pull.draft else ''}pull request?"
    commits = f"{plan.old[:10]} → {plan.new[:10]}" if plan.old and plan.needs_push else plan.new[:10]
    facts = [
        ("Repository", plan.repo),
        ("Branch", f"{plan.branch} → {plan.base}"),
        ("Changes", totals(proposal.changes)),
        (
            "Commit",
            commits + (f" ({count(len(proposal.commits), 'commit')})" if len(proposal.commits) > 1 else ""),
        ),
    ]
    if publication.pull:
        facts.append((PULL_REQUEST, publication.pull.url))
    largest_first = sorted(proposal.changes.files, key=lambda file: -(file.added + file.removed))
    exhibits = [
        Exhibit("Files", "\n".join(map(_file_line, largest_first)) or "(none)", "files.txt", 1200),
        Exhibit("Diff", proposal.diff.rstrip("\n") or "(no file changes)", f"{plan.new[:10]}.diff"),
    ]
    if pull:
        text = f"{pull.title}\n\n{pull.body}"
        exhibits.append(Exhibit("Pull request title and description", text, "description.md", 1400))
    exhibits += [
        Exhibit("Commit message", action.message.strip(), "message.txt", 800)
        for action in publication.actions
        if isinstance(action, Commit)
    ]
    choices = [("approve", "Approve")]
    if "push" in kinds and pull:
        choices.append(("approve_push", "Commit and push only" if "commit" in kinds else "Push only"))
    if "commit" in kinds:
        choices.append(("approve_commit", "Commit only"))
    reasons = (*_cautions(publication), *warnings[:3])
    return Question(
        "publish",
        heading,
        f"publish “{publication.title}” to {plan.repo}",
        reasons,
        tuple(facts),
        tuple(exhibits),
        tuple(choices),
    )


def _cautions(publication: Publication) -> list[str]:
    proposal = publication.proposal
    cautions = [
        f"Sensitive path, which always needs a click: {path}. {why}"
        for path, why in publication.sensitive.items()
    ]
    if len(cautions) > _LISTED:
        cautions[_LISTED:] = [f"And {count(len(cautions) - _LISTED, 'more sensitive path')}."]
    if proposal.left_out:
        cautions.append(f"Left out, because such files hold secrets: {_few(proposal.left_out)}.")
    if proposal.resolved:
        cautions.append(f"The agent resolved merge conflicts in {_few(proposal.resolved)}.")
    if from_base := sum(commit.from_base for commit in proposal.commits):
        cautions.append(
            f"The diff includes {count(from_base, 'commit')} merged in from {proposal.plan.base}."
        )
    return cautions


def _few(paths: tuple[str, ...]) -> str:
    return ", ".join(paths[:_LISTED]) + (f" and {len(paths) - _LISTED} more" if len(paths) > _LISTED else "")


def _file_line(file: FileChange) -> str:
    notes = [] if file.status == "modified" else [str(file.status)]
    if file.new_mode and file.new_mode != (file.old_mode or "100644"):
        notes.append(_MODES.get(file.new_mode, file.new_mode))
    name = f"{file.old_path} → {file.path}" if file.old_path else file.path
    lines = "binary" if file.binary else f"+{file.added:,} −{file.removed:,}"
    return name.replace("\n", "\\n") + f"  {lines}" + (f"  ({', '.join(notes)})" if notes else "")
