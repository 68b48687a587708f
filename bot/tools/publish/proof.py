"""What the checks showed, and how a card, a pull request and the model are told of it."""

from dataclasses import dataclass
from typing import Literal

from bot.chat.cards import Proof
from bot.chat.markup import clip
from bot.chat.quoting import without_tags
from bot.chat.wording import count
from bot.store.tables import Json

LOG_FOR_MODEL = 6000  # characters from the end of each failed log
_NAMED = 3


@dataclass(frozen=True)
class CheckResult:
    """`log` is masked, and `output_sha256` is its digest."""

    command: str
    exit_code: int
    timed_out: bool
    tree: str
    log: str
    output_sha256: str

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    @property
    def outcome(self) -> str:
        return "passed" if self.passed else "timed out" if self.timed_out else f"exit code {self.exit_code}"

    def for_receipt(self) -> Json:
        return {name: getattr(self, name) for name in ("command", "exit_code", "output_sha256", "tree")}


@dataclass(frozen=True)
class CheckReport:
    """`not_run` says why checks that exist could not be run. `dropped` failed, and were then replaced."""

    results: tuple[CheckResult, ...] = ()
    by_model: bool = False
    not_run: str = ""
    without_fix: Literal["fail", "pass"] | None = None
    dropped: tuple[str, ...] = ()

    @property
    def failed(self) -> list[CheckResult]:
        return [result for result in self.results if not result.passed]

    @property
    def passed(self) -> bool:
        return bool(self.results) and not self.failed

    @property
    def needs_a_person(self) -> bool:
        return bool(self.failed or self.not_run or self.dropped)

    def for_card(self) -> Proof:
        if not self.results:
            why = self.not_run or "This repository has none, and the model named none."
            return Proof("absent", ("No checks were run", why))
        worst_first = sorted(self.results, key=lambda result: result.passed)
        lines = [f"{_one_line(result.command)}: {result.outcome}" for result in worst_first[:_NAMED]]
        if more := worst_first[_NAMED:]:
            lines.append(f"And {count(len(more), 'more check')} in the log.")
        lines += self._caveats()
        whose = " (the model chose them)" if self.by_model else ""
        if self.failed:
            return Proof("failed", (f"Checks failed on this commit{whose}", *lines))
        if self.dropped:
            return Proof("doubtful", ("Checks passed only after the model dropped one that failed", *lines))
        return Proof("passed", (f"Checks passed on this commit{whose}", *lines))

    def for_pull_request(self, commit: str) -> str:
        """Markdown. It names the commit, so it stays true when the branch moves on."""
        if not self.results:
            return ""
        lines = [f"    {_one_line(result.command, 300)}: {result.outcome}" for result in self.results]
        verdict = "passed" if self.passed else "failed"
        heading = f"**Checks {verdict}** on {commit[:10]}, run by Sayso in a fresh sandbox:"
        whose = ["The model chose these checks; the repository has none."] if self.by_model else []
        caveats = " ".join([*whose, *self._caveats(quoting=False)])
        return "\n\n".join(filter(None, [heading, "\n".join(lines), caveats]))

    def for_model(self) -> str:
        logs = (
            f"$ {each.command}\n{each.log[-LOG_FOR_MODEL:]}\n[{each.outcome}]"
            for each in self.failed[:_NAMED]
        )
        return without_tags("\n\n".join(logs))

    def _caveats(self, *, quoting: bool = True) -> list[str]:
        lines = []
        if self.dropped:
            which = f": {_one_line(self.dropped[0])}" if quoting else "."
            lines.append(f"It dropped a check that had failed{which}")
        if self.without_fix == "fail":
            lines.append("With the new tests but without the fix, they fail.")
        elif self.without_fix == "pass":
            lines.append("They also pass without the fix, so the new tests do not show that it works.")
        return lines


def _one_line(command: str, limit: int = 120) -> str:
    return clip(" ⏎ ".join(command.strip().splitlines()), limit)
