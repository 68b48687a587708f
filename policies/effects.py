"""What a call would do. Effects are facts; `decide` weighs them against the preset."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

Weight = Literal["work", "network", "ask", "refuse"]

# A value known only at run time has a marker in its place. Both are private-use characters.
COMPUTED = "\ue000"  # could be anything
PLAIN = "\ue001"  # a variable from the operator's environment, or a simple fact such as the date
HOME = "/home/~"
MAX_SUBJECT = 80

# rule: (weight, sentence). "work" asks under `strict` only; "network" runs when its hosts are allowed.
RULES: MappingProxyType[str, tuple[Weight, str]] = MappingProxyType(
    {
        "runs-code": ("work", "Runs {}, which can run code or change files."),
        "changes-files": ("work", "Changes {}."),
        "network": ("network", "Uses the network: {}."),
        "installs-packages": ("network", "Downloads or installs packages: {}."),
        "remote-change": ("ask", "Can change something outside the sandbox: {}."),
        "deletes-files": ("ask", "Deletes {}, which may hold work."),
        "destroys-work": ("ask", "Can discard work for good: {}."),
        "outside-workspace": ("ask", "Reaches {}, which is outside the workspace."),
        "unknown-path": ("ask", "Changes a path that is only known when it runs: {}."),
        "privilege": ("ask", "Uses or changes privileges: {}."),
        "changes-system": ("ask", "Changes the system or its installed software: {}."),
        "git-config": ("ask", "Changes git's configuration, hooks or own files: {}."),
        "kills-processes": ("ask", "Can stop processes that it did not start: {}."),
        "secret-file": ("ask", "Uses {}, which may hold secrets."),
        "reads-secrets": ("ask", "Can reveal secrets: {}."),
        "hidden-command": ("ask", "Runs something that its text does not show: {}."),
        "unknown-program": ("ask", "Runs {}, which Sayso does not know."),
        "unknown-tool": ("ask", "Uses the tool {}, which Sayso does not know."),
        "mcp-tool": ("ask", "Calls the MCP tool {}."),
        "unparsed": ("ask", "Sayso cannot be sure how this would be read: {}."),
        "use-publish": (
            "refuse",
            "The sandbox cannot write to GitHub, so {} would fail. "
            "Use the publish tool to commit, push and open a pull request, or the comment tool to comment.",
        ),
        "use-github-tools": (
            "refuse",
            "The sandbox has no GitHub credential, so {} would fail. Use read_issue for an issue or a pull "
            "request, pr_feedback for reviews, ci_logs for checks, and publish or comment to write.",
        ),
        "use-sync": (
            "refuse",
            "The sandbox cannot reach this repository on GitHub, so {} would fail. "
            "Use the sync tool to bring in newer commits, or the checkout tool for another branch.",
        ),
        "too-large": ("refuse", "The command {}. Split it up, or put it in a file with the write tool."),
        "bad-arguments": ("refuse", "The call cannot run: {}."),
    }
)


@dataclass(frozen=True)
class Effect:
    """`hosts` is what it needs; `hosts_known` is false when it may need others too.

    `grants` are what an approval of it may remember beyond this one call.
    """

    weight: Weight
    rule: str
    sentence: str
    hosts: tuple[str, ...] = ()
    hosts_known: bool = False
    grants: tuple[str, ...] = ()


def effect(
    rule: str,
    subject: str,
    hosts: tuple[str, ...] = (),
    hosts_known: bool = False,
    grants: tuple[str, ...] = (),
) -> Effect:
    weight, sentence = RULES[rule]
    return Effect(weight, rule, sentence.format(_shown(subject)), hosts, hosts_known, grants)


def is_literal(word: str) -> bool:
    return COMPUTED not in word and PLAIN not in word


def _shown(subject: str) -> str:
    words = subject[:1000].replace(HOME, "~").replace(COMPUTED, "$(…)").replace(PLAIN, "$").split()
    text = " ".join(words)
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else "?" for letter in text)
    if len(text) <= MAX_SUBJECT:
        return text or '""'
    # Whole words only: half of a token would no longer look like one to the secret mask.
    return (text[:MAX_SUBJECT].rpartition(" ")[0] or "a long name") + " …"
