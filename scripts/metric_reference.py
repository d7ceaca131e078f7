"""Write docs/reference/metrics.md from the tables that the exporter itself uses.

Usage: python scripts/metric_reference.py
"""

from collections.abc import Iterable
from pathlib import Path

from datapilot.analysis.comparison import VERDICTS
from datapilot.analysis.consistency import DISK_CHECKS, PEER_CHECKS
from datapilot.metrics.colours import PROVIDER_FAMILY
from datapilot.metrics.comparison_series import COMPARISON_FAMILIES
from datapilot.metrics.comparisons import Compared
from datapilot.metrics.explanations import EXPLANATION_FAMILIES
from datapilot.metrics.exposition import Scrape
from datapilot.metrics.families import FAMILIES, Family
from datapilot.metrics.health import Health
from datapilot.model.measures import BY_COLUMN
from datapilot.model.records import JOB_STATUSES, ROLES, RUN_STATUSES
from datapilot.store.summary import CAVEATS

PAGE = Path(__file__).resolve().parent.parent / "docs/reference/metrics.md"

TEMPLATE = """\
# Metrics

<!-- Generated: run `make docs`. -->

The exporter publishes these metrics at `/metrics`. [The APIs](api.md#prometheus) shows how to query them.

Every series about a run has the labels `run`, `pipeline`, `compute`, `storage` and `samples`. The tables list
any others.
Prometheus needs `honor_labels: true`, or it renames the `job` label to `exported_job`.

## Runs

{run}

A run's `status` is one of {run_statuses}. `role` is one of {roles}.
`check` is one of {checks}.
[Explaining a run](../guides/explaining.md) describes the reasons for failures, the efficiencies and progress.

## Jobs

Beyond `--series-budget`, a run's jobs fold into series of the same names with `job="(folded)"`: one
for each step of `--keep-steps`, and one with `step="(other)"`. Combined as in the last column, a
run's series give the same figure before and after.

{job}

A job's `status` is one of {job_statuses}.
`handling` is `final`, `retried` or `ignored`.

## Rclone

One series for each daemon, which holds what it did during the run. A folded run has one in all.

{rclone}

## Comparisons

The answers of [`datapilot compare`](../guides/comparing.md), for wall time and cost. They carry `pipeline`, `samples`,
`compute` and `storage`, and no `run`. They may take a twentieth of
`--max-series`. Past that, pipelines and sample counts are left out whole: first those that have nothing to
compare, and then those that ran longest ago.

{comparison}

`measure` is `wall_seconds` or `cost`, and for a step the job time that it is in. `phase` is `work`, `setup` or
`pending`. `verdict` is one of {verdicts}.

## Providers

The dashboards colour each combination of compute and storage by this metric. It carries no other run label.

{provider}

## The exporter

These carry no run labels. `datapilot serve` adds the usual `process_*` metrics.

{exporter}

## Caveats

The values of `reason` in `datapilot_run_caveat_info`.

{caveats}
"""


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _table(titles: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def _exporter_families() -> list[Family]:
    example = Health(Scrape([], 0, {"detailed": 0}), Compared(), 0, 0, 0, 0)
    return [Family(m.samples[0].name, m.type, tuple(m.samples[0].labels), m.documentation) for m in example.collect()]


def _metrics_table(subject: str) -> str:
    prefix = f"datapilot_{subject}_"
    titles = ["Metric", "Type", "Labels", "Meaning", *(["Over a run"] if subject in ("job", "rclone") else [])]
    rows = []
    for family in (*FAMILIES, *EXPLANATION_FAMILIES, *COMPARISON_FAMILIES, PROVIDER_FAMILY, *_exporter_families()):
        if family.name.startswith(prefix):
            measure = BY_COLUMN.get(family.name.removeprefix(prefix).removesuffix("_total"))
            combined = _code([measure.combine] if measure else [])
            rows.append(
                [f"`{family.name}`", family.kind, _code(family.labels), family.meaning, combined][: len(titles)]
            )
    return _table(titles, rows)


def page() -> str:
    return TEMPLATE.format(
        **{
            subject: _metrics_table(subject)
            for subject in ("run", "job", "rclone", "comparison", "provider", "exporter")
        },
        verdicts=_code(VERDICTS),
        run_statuses=_code(RUN_STATUSES),
        job_statuses=_code(JOB_STATUSES),
        checks=_code((*PEER_CHECKS, *DISK_CHECKS)),
        roles=_code(ROLES),
        caveats=_table(["Reason", "Meaning"], ([f"`{reason}`", text] for reason, text in CAVEATS.items())),
    )


if __name__ == "__main__":
    PAGE.write_text(page())
