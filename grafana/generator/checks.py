"""Runs that deserve a second look. The rules are those of `datapilot.analysis.consistency`."""

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.analysis import consistency as limits
from datapilot.analysis.consistency import CHECKS
from datapilot.model.labels import RUN_LABELS
from datapilot.store.summary import CAVEATS
from grafana.generator.panels import About, properties
from grafana.generator.promql import COMPARED, GROUP, RUN, Scope, among, count
from grafana.generator.tables import Column, mapped, run_table
from grafana.generator.variables import FILTERED, LATEST, in_range, matching

_RCLONE_CAVEATS = ("cache_passes", "discarded_read_ahead")


def _about(check: str, reading: str, when_empty: str) -> About:
    return About(CHECKS[check].title, f"{CHECKS[check].meaning}\n\n{reading}", when_empty)


def _times_the_median(totals: str, least_distance: float) -> str:
    values = among(totals, FILTERED.select("datapilot_run_info", COMPARED))
    median = f"quantile by ({GROUP}) (0.5, {values})"
    of_group = f"on ({GROUP}) group_left ()"
    distance = f"abs({values} - {of_group} {median})"
    # Three or four runs say little about the spread, so they need a wider margin.
    margin = f"(5 + 5 * (({count(values, GROUP)} >= {limits.MIN_RUNS_FOR_OUTLIERS}) < bool 5))"
    far = (
        f"{distance} > {least_distance}"
        f" > {of_group} (quantile by ({GROUP}) (0.5, {distance}) * {margin})"
        f" > {of_group} ({limits.MIN_OUTLIER_SHARE} * abs({median}))"
    )
    return among(f"({values} / {of_group} {median}) and ({far})", in_range())


def outliers() -> Panel:
    seconds, size = limits.MIN_OUTLIER_DISTANCE["seconds"], limits.MIN_OUTLIER_DISTANCE["bytes"]
    watched = {
        "Work": (FILTERED.job_total("work_seconds"), seconds),
        "Full time": (FILTERED.job_total("full_seconds"), seconds),
        # A resumed run's wall time leaves out its cached jobs.
        "Wall time": (f"{FILTERED.fact('wall_seconds')} unless {FILTERED.with_caveat('resumed')}", seconds),
        "All reads": (FILTERED.job_total("read_bytes"), size),
        "All writes": (FILTERED.job_total("written_bytes"), size),
        "Peak real memory": (FILTERED.job_total("peak_resident_memory_bytes"), size),
        "Rclone reads": (FILTERED.rclone_total("read_bytes"), size),
        "Rclone writes": (FILTERED.rclone_total("written_bytes"), size),
    }
    about = _about(
        "outlier",
        "Each figure is a share of the group's median. It is listed when it lies over"
        f" {limits.MIN_OUTLIER_SHARE:.0%} and over 5 median absolute deviations from it, or 10 in a group of 3 or 4.",
        f"No run stands out. A group needs {limits.MIN_RUNS_FOR_OUTLIERS} runs to be checked.",
    )
    columns = [Column(title, _times_the_median(*rule), "percentunit", 0) for title, rule in watched.items()]
    return run_table(about, columns, height=6)


def fewer_jobs() -> Panel:
    peers = "pipeline, samples"
    # The number of jobs does not depend on the provider, so runs hidden by that filter are peers too.
    scope = LATEST._replace(matchers=(matching("pipeline"), matching("samples")))
    compared = scope.runs(COMPARED)
    jobs = among(f"""{scope.fact("jobs", 'status=~"completed|cached"')} or {compared} * 0""", compared)
    # count_values turns each count into a label, by which the commonest counts find their runs again.
    tally = f'count_values by ({peers}) ("jobs", {jobs})'
    commonest = f"({tally} == on ({peers}) group_left () max by ({peers}) ({tally}))"
    tagged = f'(count_values by ({RUN}) ("jobs", {jobs}) * on ({RUN}) group_left () {jobs})'
    usual = f"on ({peers}) group_left () max by ({peers}) ({tagged} and on ({peers}, jobs) {commonest})"
    columns = [
        Column("Jobs", among(f"{jobs} < {usual}", in_range())),
        Column("Fewer than usual by", among(f"-({jobs} - {usual}) > 0", in_range())),
    ]
    reading = "Completed and cached jobs are counted. The usual number is the commonest, or the highest in a tie."
    return run_table(
        _about("fewer_jobs", reading, "Every compared run has the usual number of jobs."), columns, height=6
    )


def disk_near_zero(runs: str, *, of_rclone: bool) -> Panel:
    total = FILTERED.rclone_total if of_rclone else FILTERED.job_total

    def share(title: str, column: str) -> Column:
        ratio = f"{total(f'disk_{column}')} / ({total(column)} >= {limits.MIN_BYTES_FOR_DISK_CHECK})"
        return Column(title, among(f"{ratio} < {limits.NEAR_ZERO_SHARE}", runs), "percentunit", 2)

    about = _about(
        "rclone_disk_near_zero" if of_rclone else "disk_near_zero",
        f"Runs that moved under {limits.MIN_BYTES_FOR_DISK_CHECK >> 20} MiB are not checked.",
        "No run's disk counters are near zero.",
    )
    columns = [share("Disk share of reads", "read_bytes"), share("Disk share of writes", "written_bytes")]
    return run_table(about, columns, height=6)


def not_succeeded() -> Panel:
    about = _about("not_succeeded", "Set Runs to All runs to include them.", "Every run succeeded.")
    runs = in_range('status!="succeeded"', keeping="status")
    return run_table(about, [Column(None, runs)], labels=(*RUN_LABELS, "status"), height=6)


def caveats(scope: Scope, runs: str) -> Panel:
    about = About("Caveats", "Reasons that the exporter has found to read a run's figures with care.", "No caveats.")
    reasons = among(f"group by ({RUN}, reason) ({scope.select('datapilot_run_caveat_info')})", runs)
    explained = mapped({reason: {"text": text} for reason, text in CAVEATS.items()})
    return (
        run_table(about, [Column(None, reasons)], labels=("run", "reason"), height=6)
        .override_by_name("reason", properties({**explained, "custom.wrapText": True}))
        .override_by_name("run", properties({"custom.width": 240}))
    )


def amplification(scope: Scope, runs: str) -> Panel:
    read, written, moved = map(scope.rclone_total, ("read_bytes", "written_bytes", "transferred_bytes"))
    inputs, outputs = scope.file_size("input"), scope.file_size("output")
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
        Column(title, among(f"{amount} / ({base} > 0)", runs), "suffix:\N{MULTIPLICATION SIGN}", 2)
        for title, (amount, base) in ratios.items()
    ]
    return run_table(about, columns, height=6)
