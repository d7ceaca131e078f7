"""Time and memory of `datapilot cluster` on 110,000 rows of 43 features, beside scikit-learn's HDBSCAN.

Run it with: python -m benchmarks.clustering
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from datapilot.analysis.clustering import hierarchy
from tests.support.browser import chromium, visiting
from tests.support.tools import DATAPILOT

ROWS = 110_000
PEER_ROWS = 15_000
VOLUMES, RATIOS = 14, 29
APPLICATIONS, MODES = 10, 4
STRAY_SHARE = 0.02
PAGE_LOADS = 3


def planted(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Scaled features with no two rows alike, and each row's group: -1 for a stray, which is in none."""
    rng = np.random.default_rng(0)

    def anywhere(count: int) -> np.ndarray:
        return np.hstack([rng.uniform(3, 9, (count, VOLUMES)), rng.uniform(0.1, 0.9, (count, RATIOS))])

    scale = np.repeat([1, 0.25], [VOLUMES, RATIOS])
    centres = np.repeat(anywhere(APPLICATIONS), MODES, axis=0)
    centres += rng.normal(0, 0.35, centres.shape) * scale
    # A few groups hold most jobs, as on a real machine.
    weights = rng.permutation(1 / np.arange(1, len(centres) + 1))
    groups = rng.choice(len(centres), rows, p=weights / weights.sum())
    points = centres[groups] + rng.normal(0, 0.08, (rows, VOLUMES + RATIOS)) * scale
    strays = rng.random(rows) < STRAY_SHARE
    points[strays], groups[strays] = anywhere(strays.sum()), -1
    points[:, VOLUMES:] = points[:, VOLUMES:].clip(0, 1)
    return points, groups


def _write_table(path: Path, points: np.ndarray, groups: np.ndarray) -> None:
    names = [*(f"volume_{n}" for n in range(VOLUMES)), *(f"share_{n}" for n in range(RATIOS))]
    with path.open("w") as file:
        print("job", "application", *names, sep=",", file=file)
        for number, (row, group) in enumerate(zip(points, groups, strict=True)):
            figures = [*(f"{10**x:.0f}" for x in row[:VOLUMES]), *(f"{x:.5f}" for x in row[VOLUMES:])]
            print(f"job-{number}", f"app-{group // MODES}" if group >= 0 else "other", *figures, sep=",", file=file)


def _agreement(groups: np.ndarray, found: np.ndarray) -> str:
    return f"adjusted Rand index {adjusted_rand_score(groups[groups >= 0], found[groups >= 0]):.3f}"


def _whole_command(folder: Path) -> Path:
    points, groups = planted(ROWS)
    table, page, result = folder / "jobs.csv", folder / "clusters.html", folder / "result.json"
    _write_table(table, points, groups)
    began = time.perf_counter()
    with result.open("w") as stdout:
        process = subprocess.Popen([DATAPILOT, "cluster", table, "-o", page, "--format", "json"], stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit("datapilot cluster failed")
    wall = time.perf_counter() - began
    found = np.array([cluster or 0 for cluster in json.loads(result.read_text())["assignments"]])
    print(
        f"datapilot cluster, {ROWS:,} rows, from CSV to page: {usage.ru_utime + usage.ru_stime:.1f} s of CPU,"
        f" {wall:.1f} s in all (target 120), peak {usage.ru_maxrss / 1024:,.0f} MiB (target 2 GB),"
        f" {_agreement(groups, found)}"
    )
    return page


def _beside_peer() -> None:
    points, groups = planted(PEER_ROWS)
    shapeless = np.random.default_rng(0).normal(0, 1, points.shape)
    hierarchy.build(hierarchy.on_grid(points[:100]))  # Imports are not timed.
    peer = HDBSCAN(min_cluster_size=40, min_samples=hierarchy.MIN_SAMPLES, copy=True)
    for name, action in {
        "Datapilot": lambda: _agreement(groups, hierarchy.build(hierarchy.on_grid(points), 40).finest),
        "scikit-learn": lambda: _agreement(groups, peer.fit_predict(points)),
        "Datapilot's worst case, one shapeless cloud": lambda: (
            f"{len(hierarchy.build(hierarchy.on_grid(shapeless)).clusters)} cluster"
        ),
    }.items():
        began = time.process_time()
        outcome = action()
        print(f"{name}, {PEER_ROWS:,} rows, clustering alone: {time.process_time() - began:.1f} s of CPU, {outcome}")


def time_page(page: Path) -> None:
    """Until the tree and the selected cluster are drawn. The main thread's CPU time holds on a busy machine too."""
    walls, cpus = [], []
    with chromium() as browser:
        for _ in range(PAGE_LOADS):
            with visiting(browser, "about:blank") as tab:
                session = tab.context.new_cdp_session(tab)
                session.send("Performance.enable")
                began = time.perf_counter()
                tab.goto(page.as_uri())
                tab.wait_for_selector("#tree .point")
                tab.wait_for_selector("#cluster .histogram")
                walls.append(time.perf_counter() - began)
                metrics = {
                    metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]
                }
                cpus.append(metrics["ThreadTime"])
    print(
        f"Page of {page.stat().st_size / 2**20:.0f} MiB, usable after {statistics.median(walls):.1f} s (target 3),"
        f" {statistics.median(cpus):.1f} s of the main thread's CPU; medians of {PAGE_LOADS}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_page(_whole_command(Path(folder)))
    _beside_peer()
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
