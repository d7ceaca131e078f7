"""Whether failed or slow jobs gather on one node."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from datapilot.store.job_times import TimedJob

FEWEST_JOBS = 3
ALPHA = 0.05


class Gathering(NamedTuple):
    """A node with half or more of the jobs in question, which is more than chance would give it."""

    node: str
    jobs: int
    all_jobs: int
    share_of_jobs: float
    """The node's part in all jobs of the same steps."""


def gathering_of(marked: Iterable[tuple[str, str, str | None]], all_jobs: Sequence[TimedJob]) -> Gathering | None:
    """Each marked job has its name, step and node. A broken job fails at each retry, so it counts once on a node."""
    if not (all_jobs and (distinct := {job for job in marked if job[2]})):
        return None
    node, count = max(Counter(node or "" for _, _, node in distinct).items(), key=lambda item: item[::-1])
    # A step that only one node can run says nothing against that node.
    steps = {step for _, step, _ in distinct}
    ran = Counter(job.node for job in all_jobs if job.node and job.step in steps and job.status != "cached")
    share, total = ran[node] / ran.total(), len(distinct)
    if count < FEWEST_JOBS or count / total <= share or count / total < 0.5:
        return None
    # Any of the nodes could have been the unlucky one.
    is_unlikely = len(ran) * _chance_of_at_least(count, total, share) < ALPHA
    return Gathering(node, count, total, share) if is_unlikely else None


def _chance_of_at_least(count: int, total: int, share: float) -> float:
    """The binomial tail. Logarithms keep large counts in range."""

    def chance_of(n: int) -> float:
        ways = math.lgamma(total + 1) - math.lgamma(n + 1) - math.lgamma(total - n + 1)
        return math.exp(ways + n * math.log(share) + (total - n) * math.log1p(-share))

    return math.fsum(map(chance_of, range(count, total + 1)))
