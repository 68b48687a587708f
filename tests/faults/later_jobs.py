"""Two more jobs, which between them make every kind of mutation that can follow a `checkout`."""

import re
from types import MappingProxyType

from tests.faults.jobs import Job, made_calls
from tests.world import call

CHECKOUT = (call("checkout", target="#1"), "I am now on|is on `theirs` already")
COMMAND_CARD = "rm -rf docs"


class _JobOnAPullRequest(Job):
    steps = ()
    """Each call, and what its result says if it worked."""
    undone = ()
    """Words from each card whose Undo is pressed afterwards, in that order."""

    @staticmethod
    async def prepare(repo):
        await repo.add_pull({"docs/a.txt": "a\n"}, branch="theirs", title="Theirs", author="colleague")
        await repo.add_check("theirs")

    @classmethod
    def play_the_model(cls, name, request):
        results = made_calls(request)
        if results and not re.search(cls.steps[len(results) - 1][1], results[-1][1]):
            return "Gave up after {}: {}".format(*results[-1])
        return cls.steps[len(results)][0] if len(results) < len(cls.steps) else f"Finished {name}."

    @property
    def clicks(self):
        """Each Undo once the run before it has ended."""
        due = self.undone[: len(self.thread.replies)] if self.finished else ()
        cards = [card for card in self.thread.cards if any(words in card.content for words in due)]
        return [*super().clicks, *((card, "undo") for card in cards if "undo" in card.buttons)]


class ReviewJob(_JobOnAPullRequest):
    """A review, four edits, a re-run, an issue and a comment. The last two are then undone."""

    steps = (
        CHECKOUT,
        (
            call(
                "review", number=1, body="Fine.", comments=[{"path": "docs/a.txt", "line": 1, "body": "Why?"}]
            ),
            "Posted",
        ),
        (
            call("edit_pull_request", title="New", draft=True, labels=["bug"], reviewers=["requester"]),
            "Set to draft",
        ),
        (call("rerun_checks"), "Started tests again"),
        (call("create_issue", title="Later"), "Opened issue"),
        (call("comment", body="A note."), "#issuecomment"),
    )
    undone = ("Open this issue?", "Post this comment")
    expected = MappingProxyType(
        dict.fromkeys(["review", "rerun", "issue", "issue_closure", "comment", "comment_deletion"], 1)
        | {"pull_request_edit": 4, "card": 7, "reply": 3, "progress": 3}
    )
    aimed_at = (
        "POST repo/pulls/{number}/reviews",
        "PATCH repo/pulls/{number}",
        "POST repo/issues/{number}/labels",
        "POST repo/pulls/{number}/requested_reviewers",
        "POST /graphql",
        "POST repo/actions/runs/{id}/rerun-failed-jobs",
        "POST repo/issues",
        "PATCH repo/issues/{number}",
        "DELETE repo/issues/comments/{id}",
    )


class BranchJob(_JobOnAPullRequest):
    """A recipe, then an attested push to their branch and a destructive command, which are both undone."""

    config = MappingProxyType({"policy": {"attest": True}})
    steps = (
        CHECKOUT,
        (call("prepare", checks=["true"]), "The recipe is approved"),
        (call("write", path="new.txt", content="new\n"), "new.txt"),
        (call("publish", title="Add to it"), "Pushed to `theirs`"),
        (call("bash", command=f"{COMMAND_CARD}; echo gone"), "gone"),
    )
    undone = (COMMAND_CARD, "Add this to colleague's branch?")
    expected = MappingProxyType(
        {"push": 2, "attestation": 2, "environment": 1, "restore_files": 1}
        | {"card": 4, "reply": 3, "progress": 3}
    )
    aimed_at = ("git push", "POST repo/check-runs")

    @property
    def over(self):
        """An attestation that failed is tried again after its run has ended."""
        attested = sum(check.name == "Sayso" for check in self.repo.checks)
        return super().over and (attested >= self.expected["attestation"] or not self.finished)

    @property
    def runs_a_command(self):
        return any(
            COMMAND_CARD in card.content and "exit code" not in card.content for card in self.thread.cards
        )
