"""The publish card, short enough for a phone. All that it leaves out is behind its Review diff button.

All but the title and the description is computed from the objects that would be pushed.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

from bot.chat.cards import PULL_REQUEST, SEPARATE, Exhibit, Question
from bot.chat.documents import Document, Section
from bot.chat.markup import clip
from bot.chat.wording import count
from bot.tools.publish import review
from bot.tools.publish.publication import Publication
from bot.tools.publish.route import CLOSES
from github_ops import Changes, FileChange
from policies.actions import Commit, PullRequest

FILES_SHOWN = 5
SENSITIVE_SHOWN = 3
DIFF_LINES = 14
DIFF_CHARACTERS = 1000
WHY_CHARACTERS = 160


@dataclass(frozen=True)
class Revision:
    """How a proposal differs from the one on the last card, which was not approved."""

    changes: Changes
    diff: str


def totals(changes: Changes) -> str:
    return f"{count(len(changes.files), 'file')}, +{changes.added:,} −{changes.removed:,}"


def publish_question(
    publication: Publication,
    warnings: tuple[str, ...],
    revision: Revision | None,
    images: tuple[tuple[str, str], ...],
) -> Question:
    proposal, plan = publication.proposal, publication.proposal.plan
    pull = next((action for action in publication.actions if isinstance(action, PullRequest)), None)
    if plan.theirs:
        heading = f"Add {'a revert' if plan.reverts else 'this'} to {plan.theirs.owner}'s branch?"
    elif plan.reverts:
        heading = "Push this revert?"
    elif publication.pull:
        heading = f"Update pull request #{publication.pull.number}?"
    else:
        heading = f"Publish this as a {'draft ' if pull and pull.draft else ''}pull request?"
    files = review.riskiest_first(proposal.changes, publication.sensitive)
    exhibits, attachments = [_file_list(files, proposal.changes)], []
    if short := _short(proposal.diff):
        exhibits.append(Exhibit("Diff", short, f"{plan.new[:10]}.diff"))
    elif proposal.diff:
        attachments.append((f"{plan.new[:10]}.diff", proposal.diff.rstrip("\n")))
    why = clip(_opening(publication.why), WHY_CHARACTERS)
    return Question(
        "publish",
        heading,
        f"publish “{publication.title}” to {plan.repo}",
        (*_cautions(publication), *warnings[:3]),
        _facts(publication, revision),
        tuple(exhibits),
        _choices(publication),
        about=publication.title + (why and f"\nThe model says: {why}"),
        proof=publication.checks.for_card(),
        documents=_documents(publication, files, revision),
        attachments=tuple(attachments),
        images=images,
        authors=publication.authors,
        revisable=not plan.reverts,
    )


def _opening(markdown: str) -> str:
    """Its first paragraph of prose. A description that follows a template starts with a heading."""
    tokens = MarkdownIt().parse(markdown[:4000])
    paragraphs = (after.content for token, after in pairwise(tokens) if token.type == "paragraph_open")
    return " ".join(next(paragraphs, "").split())


def _facts(publication: Publication, revision: Revision | None) -> tuple[tuple[str, str], ...]:
    plan, number = publication.proposal.plan, len(publication.proposal.commits)
    commits = f"{plan.old[:10]} → {plan.new[:10]}" if plan.old and plan.needs_push else plan.new[:10]
    facts = [
        ("Repository", plan.repo),
        ("Branch", f"{plan.branch} → {plan.base}"),
        ("Commit", commits + (f" ({count(number, 'commit')})" if number > 1 else "")),
    ]
    if publication.pull:
        facts += [(PULL_REQUEST, publication.pull.url), ("Its title and description", "unchanged")]
    bodies = (action.body for action in publication.actions if isinstance(action, PullRequest))
    if closed := re.findall(rf"{CLOSES}:? +(\S*(?:#|/issues/)\d+)", "".join(bodies), re.I):
        facts.append(("Fixes", ", ".join(dict.fromkeys(closed))))
    if revision:
        changed = f"{totals(revision.changes)} ({review.few(revision.changes.paths)})"
        facts.append(("Since the last card", changed if revision.changes else "no file has changed"))
    return tuple(facts)


def _file_list(files: list[FileChange], changes: Changes) -> Exhibit:
    shown = files if len(files) <= FILES_SHOWN + 1 else files[:FILES_SHOWN]
    lines = [review.file_line(file) for file in shown]
    if rest := len(files) - len(shown):
        lines.append(f"… and {rest:,} more, in Review diff")
    order = ", riskiest first" if len(files) > 1 else ""
    return Exhibit(totals(changes) + order, "\n".join(lines) or "(none)", "files.txt", 1200)


def _short(diff: str) -> str:
    """The diff, if it fits the card. The file list says all that the header of a lone file would."""
    if len(diff) > 4 * DIFF_CHARACTERS:
        return ""
    if len(re.findall(r"^diff --git ", diff, re.M)) == 1 and "\n@@ " in diff:
        diff = diff[diff.index("\n@@ ") + 1 :]
    return diff.rstrip("\n") if diff.count("\n") <= DIFF_LINES and len(diff) <= DIFF_CHARACTERS else ""


def _choices(publication: Publication) -> tuple[tuple[str, str], ...]:
    kinds = [action.kind for action in publication.actions]
    choices = [("approve", "Approve")]
    if publication.alternative:
        choices.append((SEPARATE, "Separate pull request"))
    if "push" in kinds and "pull_request" in kinds:
        choices.append(("approve_push", "Commit and push only" if "commit" in kinds else "Push only"))
    if "commit" in kinds and not publication.proposal.plan.reverts:
        choices.append(("approve_commit", "Commit only"))
    return tuple(choices)


def _documents(
    publication: Publication, files: list[FileChange], revision: Revision | None
) -> tuple[Document, ...]:
    proposal = publication.proposal
    texts: list[Section] = []
    for action in (*publication.actions, *publication.alternative):
        if isinstance(action, PullRequest):
            texts.insert(0, ("Pull request title and description", f"{action.title}\n\n{action.body}"))
        elif isinstance(action, Commit):
            texts.append(("Commit message", action.message.strip()))
    if publication.sensitive:
        texts.append(
            ("Sensitive paths", "\n".join(f"{p}: {why}" for p, why in publication.sensitive.items()))
        )
    texts.append((totals(proposal.changes), "\n".join(map(review.file_line, files)) or "(none)"))
    whole = (*texts, *review.diff_sections(proposal.diff, proposal.changes, files))
    documents = [Document("review_diff", "Review diff", whole)]
    if revision and revision.changes:
        order = review.riskiest_first(revision.changes, publication.sensitive)
        sections = review.diff_sections(revision.diff, revision.changes, order)
        documents.append(Document("review_update", "Since the last card", sections))
    if results := publication.checks.results:
        logs = tuple((f"Check: {each.outcome}", f"$ {each.command}\n{each.log}") for each in results)
        documents.append(Document("check_log", "Check log", logs))
    return tuple(documents)


def _cautions(publication: Publication) -> list[str]:
    proposal = publication.proposal
    cautions = [
        f"Sensitive path, which always needs a click: {path}. {why}"
        for path, why in publication.sensitive.items()
    ]
    if (more := len(cautions) - SENSITIVE_SHOWN) > 0:
        cautions[SENSITIVE_SHOWN:] = [f"And {count(more, 'more sensitive path')}."]
    cautions += filter(None, [publication.obstacle])
    if separate := publication.separate:
        cautions.append(f"A separate pull request would come from {separate.branch} into {separate.base}.")
    cautions += review.warnings(proposal.changes, [result.command for result in publication.checks.results])
    cautions += proposal.cautions
    if proposal.resolved:
        cautions.append(f"The agent resolved merge conflicts in {review.few(proposal.resolved)}.")
    if from_base := sum(commit.from_base for commit in proposal.commits):
        cautions.append(
            f"The diff includes {count(from_base, 'commit')} merged in from {proposal.plan.base}."
        )
    return cautions
