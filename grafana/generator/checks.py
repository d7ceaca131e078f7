"""Runs that deserve a second look. The exporter finds them, by the rules of `datapilot.analysis.consistency`."""

from collections.abc import Callable, Sequence

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.analysis.consistency import CHECKS
from datapilot.model.labels import GROUP_LABELS
from datapilot.store.summary import CAVEATS
from grafana.generator.panels import About, properties
from grafana.generator.promql import RUN, Scope, grouped
from grafana.generator.selection import FILTERED, in_range
from grafana.generator.tables import TWO_LINES, Column, mapped, or_else, run_table

_RCLONE_CAVEATS = ("cache_passes", "discarded_read_ahead")
Narrowing = Callable[[str], str]
"""From values to those of the runs that a dashboard is about."""


def found_by(checks: Sequence[str], scope: Scope) -> str:
    any_of_them = "|".join(checks)
    return scope.of_run("finding_info", f'check=~"{any_of_them}"')


def findings(title: str, checks: Sequence[str], scope: Scope, narrowed: Narrowing, height: int = 6) -> Panel:
    meanings = "\n".join(f"- **{CHECKS[check].title}**: {CHECKS[check].meaning}" for check in checks)
    found = narrowed(found_by(checks, scope))
    rows = Column(None, or_else(found, "detail", "No run stands out."))
    return run_table(
        About(title, meanings), ("check", "detail"), [rows], height=height, order=("check", "run")
    ).override_by_name("check", properties(mapped({c: {"text": CHECKS[c].title} for c in checks})))


def not_succeeded() -> Panel:
    about = About("Not succeeded", f"{CHECKS['not_succeeded'].meaning} Set Runs to All runs to include them.")
    rows = Column(None, or_else(in_range(FILTERED.of_run("info", 'status!="succeeded"')), "pipeline", "All succeeded."))
    return run_table(about, (*GROUP_LABELS, "status"), [rows], height=6, order=("run",))


def caveats(scope: Scope, narrowed: Narrowing, height: int = 6) -> Panel:
    about = About("Caveats", "Reasons that the exporter has found to read a run's figures with care.")
    rows = Column(None, or_else(narrowed(scope.of_run("caveat_info")), "reason", "No caveats."))
    explained = mapped({reason: {"text": text} for reason, text in CAVEATS.items()})
    built = run_table(about, ("reason",), [rows], height=height, order=("run",))
    return built.options({"showHeader": True, **TWO_LINES}).override_by_name("reason", properties(explained))


def amplification(scope: Scope, narrowed: Narrowing, height: int) -> Panel:
    read, written, moved = (scope.rclone_total(f"{name}_bytes", RUN) for name in ("read", "written", "transferred"))
    inputs, outputs = (scope.total("datapilot_run_file_size_bytes", f'role="{r}"', by=RUN) for r in ("input", "output"))
    ratios = {
        "Reads / input size": (read, inputs),
        "Writes / output size": (written, outputs),
        "Transferred / input and output": (moved, f"{inputs} + {outputs}"),
        "Reads / transferred": (read, moved),
    }
    causes = "\n\n".join(CAVEATS[reason] for reason in _RCLONE_CAVEATS)
    about = About(
        "Rclone amplification",
        f"Rclone's IO as multiples of the run's files and of its own transfer count. Caveats names the cause:"
        f"\n\n{causes}",
        "It needs a measured Rclone daemon, and file sizes or Rclone's own transfer count.",
    )
    columns = [
        Column(title, narrowed(f"{amount} / {grouped(f'{base} > 0')}"), "suffix:\N{MULTIPLICATION SIGN}", 220, 2)
        for title, (amount, base) in ratios.items()
    ]
    return run_table(about, (), columns, height=height, order=(-1,))
