"""What a policy answers. A verdict is data, and carries its reasons."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reason:
    """`rule` is a stable name such as "deletes-files". `sentence` is plain text, and may quote the model."""

    rule: str
    sentence: str


@dataclass(frozen=True)
class Allow:
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ask:
    """`hosts` are those that the command needs and `network.allow` lacks, so that one click covers both.

    `grants` are what "Approve for this run" would remember. A call whose grants are all remembered needs
    no card.
    """

    reasons: tuple[Reason, ...]
    hosts: tuple[str, ...] = ()
    grants: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Refuse:
    reasons: tuple[Reason, ...]


Verdict = Allow | Ask | Refuse
