"""Comparing what the stand-ins saw with what the receipts say."""

import hashlib
from dataclasses import dataclass, field

# For each kind that is one REST call: the fields that its action and its evidence share with the write.
_SHARED = {
    "comment": (["number"], ["id", "url"]),
    "comment_deletion": (["number", "id"], []),
    "review": (["number"], ["id", "url"]),
    "pull_request_edit": (["number"], []),
    "issue": ([], ["number", "url"]),
    "issue_closure": (["number"], []),
    "attestation": ([], ["id", "url"]),
}
WRITING_KINDS = ("push", "pull_request", "rerun", "upload", *_SHARED)


@dataclass
class Differences:
    writes_without_receipt: list = field(default_factory=list)
    receipts_without_write: list = field(default_factory=list)
    intents_without_outcome: list = field(default_factory=list)
    tokens_not_revoked: list = field(default_factory=list)

    def __bool__(self):
        return any(vars(self).values())

    def __str__(self):
        return "\n".join(f"{name}: {item}" for name, items in vars(self).items() for item in items)


def compare(github, slack, entries):
    """A succeeded receipt needs exactly one write. One whose outcome is unknown or missing may have one."""
    latest = {e["receipt"]: e for e in entries if e.get("kind") in WRITING_KINDS and e["type"] != "decision"}
    intents = {e["receipt"] for e in entries if e["type"] == "intent"}
    writes = [*(_github_write(github, write) for write in github.writes), *map(_upload, slack.uploads)]
    found = Differences()
    # The certain ones choose first, so that a doubtful one cannot take their write.
    for entry in sorted(latest.values(), key=lambda entry: entry.get("status") != "succeeded"):
        if entry.get("status") == "failed":
            continue
        claim = _claim(entry)
        match = next((write for write in writes if claim.items() <= write.items()), None)
        if match and entry["receipt"] in intents:
            writes.remove(match)
        elif not match and entry.get("status") == "succeeded":
            found.receipts_without_write.append({"receipt": entry["receipt"], **claim})
        if entry["type"] == "intent":
            found.intents_without_outcome.append({"receipt": entry["receipt"], **claim})
    found.writes_without_receipt = writes
    return found


def _claim(entry):
    """What a receipt says of its write, in the ledger's terms."""
    action, kind = entry["action"], entry["kind"]
    claim = {"kind": kind}
    if kind == "upload":
        claim |= {"size": action["size"], "sha256": action["sha256"]}
        wording, evidence = ["name"], ["file_id"]
    else:
        claim |= {"repo": action["repo"].lower(), "token": _scope(**entry["token"])}
        if kind == "push":
            claim |= {"ref": f"refs/heads/{action['branch']}", "new": action["new"], "forced": False}
            claim |= {"old": action["old"] or "0" * 40}
            wording, evidence = [], ["sha"]
        elif kind == "pull_request":
            claim |= {"branch": action["branch"], "base": action["base"], "draft": action["draft"]}
            wording, evidence = ["title"], ["number", "url"]
        elif kind == "rerun":
            claim |= {"id": action["run"], "number": action["attempt"]}
            wording, evidence = [], []
        else:
            same, evidence = _SHARED[kind]
            claim |= {name: action[name] for name in same}
            wording = ["change", "value"] if kind == "pull_request_edit" else []
    if not entry.get("redacted"):
        claim |= {name: action[name] for name in wording}
    if entry.get("status") == "succeeded":
        claim |= {name: entry["evidence"].get(name) for name in evidence}
    return claim


def _github_write(github, write):
    token = next(token for token in github.tokens if token.value == write.token)
    seen = {
        "kind": write.kind,
        "repo": write.repo.lower(),
        "token": _scope(token.repositories, token.permissions),
    }
    if write.kind == "push":
        move = {"ref": write.ref, "old": write.before, "new": write.after, "sha": write.after}
        return seen | move | {"forced": write.forced}
    if write.kind == "pull_request":
        pull = github.repositories[write.repo.lower()].pull(write.number)
        title = next((event.before for event in pull.events if event.event == "renamed"), pull.title)
        flips = sum(event.event in ("convert_to_draft", "ready_for_review") for event in pull.events)
        seen |= {
            "branch": pull.head,
            "base": pull.base,
            "title": title,
            "draft": pull.draft ^ (flips % 2 == 1),
        }
    for change, value in write.request.items():
        seen |= {"change": change, "value": value}
    return seen | {"number": write.number, "id": write.id, "url": write.url}


def _upload(file):
    digest = hashlib.sha256(file.content).hexdigest()
    return {
        "kind": "upload",
        "file_id": file.id,
        "name": file.name,
        "size": len(file.content),
        "sha256": digest,
    }


def _scope(repositories, permissions):
    """Every token may read metadata, whether or not it asks to."""
    names = sorted(name.lower().rpartition("/")[2] for name in repositories)
    return names, {name: level for name, level in permissions.items() if name != "metadata"}
