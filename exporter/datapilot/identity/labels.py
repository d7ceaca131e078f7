"""One rule for labels and tags: the user's edit, then flags, then the source's own word, then the default."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from datapilot.model.labels import GROUP_LABELS
from datapilot.model.records import Labels, Remarks
from datapilot.model.tags import PREFIX, prefixed


class Weight(IntEnum):
    """Who gave a label."""

    DEFAULT = 0
    """Nobody. It follows from a file's path or a job's id."""
    SOURCE = 1
    """A column of a table, or a comment on a job."""
    FLAG = 2
    """A flag of an import, or its manifest."""
    JOB_FLAG = 3
    RUN_FLAG = 4
    EDIT = 5


class Claim(NamedTuple):
    """One word on one label."""

    weight: int
    rank: int
    """Decides between claims of one weight."""
    value: str

    @property
    def is_given(self) -> bool:
        return self.weight > Weight.DEFAULT


Claims = Mapping[str, Claim]
LENT = -1
"""The rank of what a job brings along. Two jobs may disagree, and neither corrects the other."""


def claims_of(labels: Labels, weight: Weight, rank: int = 0) -> dict[str, Claim]:
    return {name: Claim(int(weight), int(rank), value) for name, value in labels.known().items()}


def claims_of_remarks(remarks: Remarks, weight: Weight, rank: int = 0) -> dict[str, Claim]:
    said = prefixed(remarks.tags) | {"note": remarks.note or "", "excluded": "yes" if remarks.excluded else ""}
    return {name: Claim(int(weight), int(rank), value) for name, value in said.items() if value}


def strongest(stored: Claims, arrived: Claims, *, is_same_file: bool = False) -> dict[str, Claim]:
    """Order matters only where one speaker changes its word, which is then a correction."""
    claims = dict(stored)
    for name, claim in arrived.items():
        known = claims.setdefault(name, claim)
        if claim[:2] != known[:2]:
            claims[name] = max(claim, known)
        elif name == "run" and claim.weight == Weight.DEFAULT:
            # A copy of a file in another folder must not rename its run.
            continue
        else:
            is_correction = claim.weight == Weight.FLAG or (claim.weight == Weight.SOURCE and is_same_file)
            claims[name] = claim if is_correction and claim.rank != LENT else max(claim, known)
    return claims


def lent(claims: Claims) -> dict[str, Claim]:
    """What a job brings along to another run. It yields to that run's own claims of its weight."""
    return {
        name: Claim(min(claim.weight, int(Weight.FLAG)), LENT, claim.value)
        for name, claim in claims.items()
        if (name in GROUP_LABELS or name.startswith(PREFIX)) and claim.is_given
    }
