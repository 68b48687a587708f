"""The in-toto statement that a push's check run holds. `docs/receipts.md` specifies it."""

import hashlib
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, serialize_by_alias=True)


class Person(Part):
    slack: str
    name: str
    github: str | None


class CheckResult(Part):
    command: str
    exit_code: int | None
    output_sha256: str | None = None
    tree: str | None = None


class ChainHead(Part):
    seq: int
    hash: str


class Predicate(Part):
    repository: str
    branch: str
    before: str | None
    requester: Person
    authors: tuple[Person, ...]
    authority: str
    approvers: tuple[Person, ...]
    checks: tuple[CheckResult, ...]
    receipt: str
    chain: ChainHead
    key: str
    handovers: tuple[str, ...] = ()
    endorses: tuple[str, ...] = ()


class Subject(Part):
    name: str
    digest: dict[str, str]


class Statement(Part):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: tuple[Subject, ...] = Field(min_length=1)
    predicate_type: Literal["urn:sayso:push:v1"] = Field(alias="predicateType")
    predicate: Predicate

    @classmethod
    def about(cls, commits: list[str], predicate: Predicate) -> Self:
        """The first commit is the one that was pushed."""
        subject = tuple(Subject(name=predicate.repository, digest={"gitCommit": sha}) for sha in commits)
        return cls(
            _type="https://in-toto.io/Statement/v1",
            subject=subject,
            predicateType="urn:sayso:push:v1",
            predicate=predicate,
        )

    @property
    def commits(self) -> list[str]:
        return [subject.digest.get("gitCommit", "") for subject in self.subject]


def payload_digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()
