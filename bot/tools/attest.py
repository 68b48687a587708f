"""Attesting a push: a check run with a signed statement. No model asks for it, and it outlives the run."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.chat.service import Chat
from bot.gate import Gate
from bot.gate.journal import by_policy, new_permit
from bot.gate.mutation import Evidence, GitHubMutation
from bot.receipts import Ledger, Receipt
from bot.receipts.attestations.signing import report
from bot.receipts.attestations.statement import ChainHead, CheckResult, Person, Predicate, Statement
from bot.receipts.attestations.trust import Altered, Signed
from bot.receipts.github_record import Period, Write
from bot.receipts.query import chain_head, handovers
from bot.store import Session, permits
from bot.store.tables import Permit, Run
from bot.store.threads import Claim
from bot.tools.active import ActiveRun
from github_ops import GitHubApp, Operation, Refused, Token, writes
from github_ops.check_runs import CHECK_NAME, CheckReport, CheckRun, check_runs
from policies.actions import Attestation, Push

CALL = "attest:"  # then the push's receipt. Each attempt is a permit, numbered by its position
ATTEMPTS = 12
FIRST_PAUSE, LONGEST_PAUSE = 10.0, 6 * 3600.0
# These keep the envelope within the 65,535 characters of a check run's text.
MAX_LISTED, MAX_CHECKS, MAX_COMMAND = 30, 20, 200


@dataclass(frozen=True)
class Attestations:
    gate: Gate
    ledger: Ledger
    github: GitHubApp
    access: Access
    chat: Chat
    outbox: Outbox

    async def expect(self, active: ActiveRun, approved: list[Permit]) -> None:
        """Before a push, so that no crash after it can lose the need for its attestation."""
        push = next((permit for permit in approved if permit.kind == Push.kind), None)
        if push and active.policy.attests(push.action["repo"]):
            async with active.change() as change:
                if not await permits.find(change.session, thread_id=push.thread_id, call=CALL + push.id):
                    action = Attestation(push.action["repo"], push.action["new"], push.id)
                    change.session.add(new_permit(active.run, CALL + push.id, action))

    async def next_due(self, session: Session, thread_id: str) -> float | None:
        return min((at for at, _ in await _owed(session, thread_id)), default=None)

    async def make_due(self, claim: Claim) -> bool:
        """False if none was due. A failure is told to the thread, and never undoes the push."""
        async with claim.read() as session:
            due = [permit for at, permit in await _owed(session, claim.thread.id) if at <= time.time()]
        for latest in due:
            permit = await self._authorise(claim, latest)
            action = Attestation.from_json(permit.action)
            permit = await self.gate.perform(claim, permit, _Attest(self, claim, action, permit.id))
            if news := _news(permit):
                async with claim.change() as change:
                    self.outbox.say(change, news)
        return bool(due)

    async def signed_report(self, claim: Claim, action: Attestation) -> CheckReport:
        key = await self.ledger.current_key()
        async with claim.read() as session:
            push = await session.get_one(Permit, action.push)
            earlier = await permits.find(session, thread_id=push.thread_id, state="succeeded")
            seq, head = await chain_head(session)
            rotations = await handovers(session)
        authority, signer = push.authority or {}, self.ledger.signer
        authors = (push.shown or {}).get("authors") or [push.requester]
        made = [permit.evidence for permit in earlier if permit.kind == Attestation.kind]
        predicate = Predicate(
            repository=action.repo,
            branch=push.action["branch"],
            before=push.action["old"],
            requester=await self._person(push.requester),
            authors=tuple([await self._person(user) for user in sorted(authors)]),
            authority=authority["by"],
            approvers=tuple([await self._person(user) for user in authority["approvers"]]),
            checks=self._checks(push),
            receipt=push.id,
            chain=ChainHead(seq=seq, hash=head),
            key=signer,
            handovers=tuple(rotations[-MAX_LISTED:]),
            endorses=tuple(each["statement_sha256"] for each in made if each.get("key", signer) != signer),
        )
        return report(Statement.about(_commits(push, earlier), predicate), key)

    async def _authorise(self, claim: Claim, latest: Permit) -> Permit:
        async with claim.change() as change:
            permit = await change.session.get_one(Permit, latest.id)
            if permit.state in ("failed", "unknown"):
                run, action = (
                    await change.session.get_one(Run, permit.run_id),
                    Attestation.from_json(permit.action),
                )
                permit = new_permit(run, permit.call, action, permit.position + 1)
            if permit.state == "proposed":
                await self.gate.journal.decide(change, permit, "approved", by_policy("attest"))
        return permit

    async def _person(self, user: str) -> Person:
        return Person(
            slack=user, name=(await self.chat.name(user))[:80], github=await self.access.login(user)
        )

    def _checks(self, push: Permit) -> tuple[CheckResult, ...]:
        """Failures come first, so that none is among those left out."""
        results = [
            CheckResult.model_validate(check | {"command": self.outbox.mask(check["command"])[:MAX_COMMAND]})
            for check in (push.shown or {}).get("checks", ())
        ]
        return tuple(sorted(results, key=lambda check: check.exit_code == 0)[:MAX_CHECKS])


@dataclass
class _Attest(GitHubMutation):
    attestations: Attestations
    claim: Claim
    action: Attestation
    receipt: str
    operation, access = Operation.ATTEST, "read"
    outlives_run, waits_out_outages = True, False

    def __post_init__(self) -> None:
        self.repo = self.action.repo

    async def prepare(self) -> None:
        self._report = await self.attestations.signed_report(self.claim, self.action)

    async def apply(self, token: Token) -> Evidence:
        made = await writes.create_check_run(
            token, name=CHECK_NAME, commit=self.action.sha, report=self._report, marker=self.receipt
        )
        return _evidence(made)

    async def find(self) -> Evidence | None:
        found = await _on_github(self.attestations.github, self.repo, self.action.sha)
        return next((_evidence(run) for run in found if run.marker == self.receipt), None)


async def attestation_writes(period: Period) -> list[Write]:
    """On the commits that receipts name. GitHub has no list of an App's check runs."""

    def write(run: CheckRun) -> Write:
        def carries_its_id(receipt: Receipt) -> bool:
            return run.marker == receipt.id

        return Write(run.started_at, f"check run {run.url}", _evidence(run), "id", carries_its_id)

    found = []
    for sha in dict.fromkeys(receipt.action["sha"] for receipt in reversed(period.receipts)):
        with suppress(Refused):  # the commit is gone, and its receipt is then reported
            found += await _on_github(period.github, period.repo, sha)
    return [write(run) for run in found if f"{run.app}[bot]" == period.login]


async def _owed(session: Session, thread_id: str) -> list[tuple[float, Permit]]:
    """The latest attempt for each push that happened and has no attestation, and when to go on with it."""
    attempts = defaultdict(list)
    for permit in await permits.within_call(session, thread_id, CALL):
        attempts[permit.call].append(permit)
    latest = sorted((each[-1] for each in attempts.values()), key=lambda permit: permit.created_at)
    last_success = max((permit.created_at for permit in latest if permit.state == "succeeded"), default=0.0)
    owed = []
    for permit in latest:
        if permit.state in ("failed", "unknown"):
            if permit.created_at < last_success:  # the cause has evidently passed
                owed.append((last_success, permit))
            elif permit.position + 1 < ATTEMPTS:
                owed.append(
                    (permit.created_at + min(FIRST_PAUSE * 3**permit.position, LONGEST_PAUSE), permit)
                )
        elif permit.state != "succeeded" and await _was_pushed(session, permit):
            owed.append((permit.created_at, permit))
    return owed


async def _was_pushed(session: Session, attempt: Permit) -> bool:
    return (await session.get_one(Permit, attempt.action["push"])).state == "succeeded"


def _commits(push: Permit, succeeded: list[Permit]) -> list[str]:
    """The pushed commit, then those that were approved since the thread's push before."""
    in_repo = [each for each in succeeded if each.action.get("repo") == push.action["repo"]]
    before = [each for each in in_repo if each.created_at <= push.created_at and each.id != push.id]
    since = max((each.created_at for each in before if each.kind == Push.kind), default=0.0)
    commits = [each.action["sha"] for each in before if each.kind == "commit" and each.created_at > since]
    return list(dict.fromkeys([push.action["new"], *commits]))


def _news(permit: Permit) -> str:
    commit = f"`{permit.action['sha'][:7]}`"
    if permit.state == "succeeded":
        return f"{commit} has its signed statement on GitHub now." if permit.position else ""
    if permit.position not in (0, ATTEMPTS - 1):
        return ""
    plan = "I will try again after this thread's next push." if permit.position else "I will try again."
    cause = escape(permit.evidence["error"])
    return f":warning: {commit} is pushed, but I could not put its signed statement on GitHub. {cause} {plan}"


async def _on_github(github: GitHubApp, repo: str, sha: str) -> list[CheckRun]:
    token = await github.read_token(repo, Operation.READ_CHECKS)
    return await check_runs(token.api, token, token.repo, sha, CHECK_NAME)


def _evidence(run: CheckRun) -> Evidence:
    evidence = {"id": run.id, "url": run.url}
    with suppress(Altered):
        signed = Signed.from_text(run.text)
        return evidence | {"statement_sha256": signed.digest, "key": signed.statement.predicate.key}
    return evidence
