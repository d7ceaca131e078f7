"""The PromQL that dashboards and recording rules share: a run's value, and statistics over runs."""

import json
from typing import NamedTuple

from datapilot.metrics.series import ALL_ATTEMPTS, FOLDED
from datapilot.model.labels import GROUP_LABELS, RUN_LABELS
from datapilot.model.measures import BY_COLUMN

EXPORTER = "site, instance"
RUN = ", ".join((EXPORTER, *RUN_LABELS))
"""What identifies a run. `job` is no part of it, because Prometheus may have replaced that label."""
GROUP = ", ".join(GROUP_LABELS)
COMPARED = 'compared="true"'


class Scope(NamedTuple):
    """Which runs to read, and at which scrape."""

    matchers: tuple[str, ...] = ()
    pin: str = ""

    def select(self, metric: str, *matchers: str) -> str:
        listed = ", ".join((*self.matchers, *matchers))
        return metric + (f"{{{listed}}}" if listed else "") + self.pin

    def everywhere(self) -> "Scope":
        return self._replace(matchers=())

    def fact(self, name: str, *matchers: str) -> str:
        """A `datapilot_run_` metric, summed over any labels of its own."""
        return f"sum by ({RUN}) ({self.select(f'datapilot_run_{name}', *matchers)})"

    def runs(self, *matchers: str, keeping: str = "") -> str:
        """The value 1 for each run whose newest `datapilot_run_info` matches."""
        # A restarted Prometheus still returns a run's former status and labels for five minutes.
        name = f"{EXPORTER}, run"
        newest = f"max by ({name}) (timestamp({self.everywhere().select('datapilot_run_info')}))"
        seen = f"timestamp({self.select('datapilot_run_info', *matchers)})"
        labels = f"{RUN}, {keeping}" if keeping else RUN
        return f"group by ({labels}) ({seen} == on ({name}) group_left () {newest})"

    def job_total(self, column: str, *matchers: str, by: str = RUN) -> str:
        """The sum over each run's jobs, or for memory the maximum."""
        measure = BY_COLUMN[column]
        # Folded series come first: after a restart the jobs they replaced may still be returned.
        folded = self.select(measure.metric(), *matchers, f'attempt="{ALL_ATTEMPTS}"')
        single = self.select(measure.metric(), *matchers, f'attempt!="{ALL_ATTEMPTS}"')
        combine = f"{measure.combine} by ({by})"
        return f"({combine} ({folded}) or on ({RUN}) {combine} ({single}))"

    def rclone_total(self, column: str) -> str:
        """The maximum of each daemon, then the sum over each run's daemons."""
        metric = BY_COLUMN[column].metric("rclone")
        folded = self.select(metric, f'pid="{FOLDED}"')
        single = self.select(metric, f'pid!="{FOLDED}"')
        per_daemon = f"max by ({RUN}, node, pid, started) ({single})"
        return f"(sum by ({RUN}) ({folded}) or sum by ({RUN}) ({per_daemon}))"

    def file_size(self, role: str) -> str:
        return self.fact("file_size_bytes", f'role="{role}"')

    def with_caveat(self, reason: str) -> str:
        return self.fact("caveat_info", f'reason="{reason}"')


def among(values: str, runs: str) -> str:
    return f"(({values}) and on ({RUN}) {runs})"


def mean(values: str, by: str) -> str:
    return f"avg by ({by}) ({values})"


def count(values: str, by: str) -> str:
    return f"count by ({by}) ({values})"


def standard_error(values: str, by: str) -> str:
    """PromQL's stddev is the population's, hence n - 1. A single run gives no result."""
    return f"(stddev by ({by}) ({values}) / sqrt({count(values, by)} - 1 > 0))"


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def labelled(values: str, **labels: str) -> str:
    """Give every series these fixed labels."""
    for name, text in labels.items():
        values = f'label_replace({values}, "{name}", {literal(text)}, "", "")'
    return values


def rewritten(values: str, label: str, source: str, pattern: str, replacement: str = "$1") -> str:
    """Set a label from another, where that one matches the pattern."""
    return f'label_replace({values}, "{label}", {literal(replacement)}, "{source}", {literal(pattern)})'


def joined(values: str, label: str, separator: str, *sources: str) -> str:
    return f"label_join({values}, {', '.join(map(literal, (label, separator, *sources)))})"
