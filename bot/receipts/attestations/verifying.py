"""Whether each of the App's commits in a pull request has proof. It needs GitHub and a public key alone."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from bot.errors import SaysoError
from bot.receipts.attestations.statement import Predicate
from bot.receipts.attestations.trust import Altered, Signed, trusted_among
from bot.receipts.format import fingerprint
from github_ops.check_runs import CHECK_NAME, CheckRun
from github_ops.pull_history import PullCommit, PullHistory, PullReader

_TRAILERS = re.compile(r"^Requested-by: .*\r?\nSlack-Thread: ", re.M)


@dataclass
class Verdict:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def verify(
    reader: PullReader,
    number: int,
    keys: Collection[str],
    *,
    second_review: bool = False,
    app: str | None = None,
    head: str | None = None,
) -> Verdict:
    """`app` is the App's slug, and `head` the commit that the caller means to judge."""
    pull = await reader.history(number)
    if head and not pull.head.startswith(head):
        raise SaysoError(
            f"The pull request has moved from {head} to {pull.head}. Verify that commit instead."
        )
    runs = {commit.sha: await reader.check_runs(commit.sha, CHECK_NAME) for commit in pull.commits}
    logins = _logins_of_app(pull, [run for each in runs.values() for run in each], app)
    own = [commit.sha for commit in pull.commits if _is_from_app(commit, pull, logins)]
    if not own:
        return Verdict(notes=[f"None of the commits of #{number} is Sayso's, so none needs proof."])

    proofs, faults = await _proofs(reader, pull, runs, keys)
    verdict = Verdict()
    for sha in own:
        if proof := proofs.get(sha):
            verdict.notes.append(f"{sha} has proof: {_who(proof)}.")
        else:
            missing = (
                f"it has no check run named {CHECK_NAME} with a statement, or was rewritten since its push"
            )
            verdict.problems.append(f"{sha} lacks proof: {faults.get(sha, missing)}.")
    if proofs and (key := list(proofs.values())[-1].key) not in keys:
        verdict.notes.append(
            f"The key was rotated to {fingerprint(key)}. Put the output of `sayso audit key` in the key file."
        )
    if second_review and not verdict.problems:
        await _require_review(reader, pull, proofs.values(), verdict)
    return verdict


def _logins_of_app(pull: PullHistory, runs: Sequence[CheckRun], slug: str | None) -> set[str]:
    """Naming too many only asks for more proof, so every sign counts."""
    bots = {name for commit in pull.commits for name in commit.signatories} | set(pull.pushers.values())
    logins = {name for name in bots if "sayso" in name}
    logins |= {
        name for commit in pull.commits if _TRAILERS.search(commit.message) for name in commit.signatories
    }
    logins |= {f"{name}[bot]".lower() for name in (slug, *(run.app for run in runs)) if name}
    return {login for login in logins if login.endswith("[bot]")} - {"github-actions[bot]"}


def _is_from_app(commit: PullCommit, pull: PullHistory, logins: set[str]) -> bool:
    return bool(
        _TRAILERS.search(commit.message) or logins & {*commit.signatories, pull.pushers.get(commit.sha)}
    )


async def _proofs(
    reader: PullReader, pull: PullHistory, runs: dict[str, list[CheckRun]], keys: Collection[str]
) -> tuple[dict[str, Predicate], dict[str, str]]:
    """By commit: what proves it, and what is wrong with a statement that does not."""
    found: list[tuple[str, Signed]] = []
    proofs: dict[str, Predicate] = {}
    faults: dict[str, str] = {}
    for sha, run in ((sha, run) for sha, each in runs.items() for run in each if run.text):
        try:
            found.append((sha, Signed.from_text(run.text)))
        except Altered:
            faults[sha] = "its statement was altered, or its signature is not valid"
    trusted = trusted_among([signed for _, signed in found], keys)
    for sha, signed in found:
        commits, facts = signed.statement.commits, signed.statement.predicate
        if signed not in trusted:
            faults[sha] = (
                f"its statement's key, {fingerprint(facts.key)}, is not in the key file. "
                "If that key was retired and is still secret, add it: `sayso audit key --entry "
                f"{facts.chain.seq}` prints it"
            )
        elif sha != commits[0]:
            faults[sha] = f"its statement is about another commit, {commits[0][:12]}"
        elif not await reader.is_named(facts.repository, pull.repository):
            faults[sha] = f"its statement is about another repository, {facts.repository}"
        else:
            proofs |= dict.fromkeys(commits, facts)
    return proofs, faults


async def _require_review(
    reader: PullReader, pull: PullHistory, proofs: Collection[Predicate], verdict: Verdict
) -> None:
    people = [person for facts in proofs for person in (facts.requester, *facts.authors)]
    linked = {person.slack for person in people if person.github}
    if unknown := sorted({person.name for person in people if person.slack not in linked}):
        verdict.problems.append(
            f"{pull.head} lacks a second review: no statement has the GitHub login of {', '.join(unknown)}, "
            "so any approval could be an author's. They can mention Sayso with `link`; then push again from "
            "the thread."
        )
        return
    authors = {pull.author, *(name for commit in pull.commits for name in commit.signatories)}
    authors |= {person.github.lower() for person in people if person.github}
    why_not = []
    for login, commit in (await reader.approvals(pull.number)).items():
        if login in authors:
            why_not.append(f"{login} is one of its authors")
        elif commit != pull.head:
            why_not.append(f"{login} approved an earlier commit")
        elif not await reader.may_write(login):
            why_not.append(f"{login} has no write access")
        else:
            verdict.notes.append(f"{pull.head} is approved by {login}, who is none of its authors.")
            return
    verdict.problems.append(
        f"{pull.head} lacks a second review: {'; '.join(why_not) or 'nobody has approved it'}. "
        "It needs the approval of someone with write access who did not ask for or write any of it."
    )


def _who(facts: Predicate) -> str:
    approvers = ", ".join(person.github or person.name for person in facts.approvers)
    allowed = f"approved by {approvers}" if approvers else f"allowed by a standing {facts.authority}"
    return f"asked for by {facts.requester.github or facts.requester.name}, {allowed}"
