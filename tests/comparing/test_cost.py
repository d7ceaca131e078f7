"""Prices, and what a run costs."""

import csv
import json

import pytest

from datapilot.analysis.prices import read_prices
from datapilot.errors import DatapilotError, InputError
from datapilot.model.records import Daemon, FileSet
from tests.comparing.examples import GIB, HOUR, START, job, run, runs
from tests.support.tools import CORPUS, needs_corpus

SIZED = job(cpus=4, memory_bytes=8 * GIB, execution_seconds=HOUR, work_seconds=1)
FILES = [FileSet(role, START, n * GIB, 1) for role, n in (("input", 100), ("intermediate", 200), ("output", 65))]
MOUNT = Daemon("d", "n1", 7, START, START + 1, "job", "/mnt", {"transferred_bytes": 10 * GIB}, owned=True)
ON_TWO_NODES = [
    job(node="a", times=(0, 600), instance_type="small"),
    job(node="a", times=(1200, 1800), instance_type="small"),
    job(node="b", times=(0, HOUR), instance_type="big"),
]
ON_FOUR_NODES = job(node="n[1-4]", times=(0, HOUR))._replace(nodes=4)
TYPES = "{instance_types: {small: 1, big: 10}}"


@pytest.mark.parametrize(
    ("prices", "records", "cost"),
    [
        ("{compute: {hpc: {instance_hour: 3}}}", [], 6),
        ("{compute: {hpc: {instance_hour: 3, instances: 5}}}", ON_TWO_NODES, 30),
        ("{compute: {hpc: {instance_hour: 3}}}", ON_TWO_NODES, 4.5),
        ("{compute: {hpc: {instance_hour: 3}}}", [ON_FOUR_NODES], 24),
        (TYPES, ON_TWO_NODES, 10.5),
        (TYPES, [job(instance_type="big")], 20),
        ("{instance_types: {hpc: 2}}", [], 4),
        ("{compute: {'h*': {core_hour: 0.5, gb_hour: 0.1}}}", [SIZED], 2.8),
        ("{compute: {'*': {core_hour: 9}, hpc: {core_hour: 1}}}", [SIZED, job(cpus=2, times=(0, 900))], 4.5),
        (
            "{compute: {hpc: {core_hour: 1}}}",
            [SIZED, job(status="failed", cpus=1, execution_seconds=HOUR), job(status="aborted", cpus=9)],
            5,
        ),
        ("{compute: {hpc: {core_hour: 0}}, storage: {nfs: {gb_month: 0}}}", [], 0),
        ("{storage: {nfs: {gb_month: 1}}}", [job(), *FILES], 1),
        ("{storage: {nfs: {gb_month: 0.73, days: 10, files: [inputs]}}}", [job(), FILES[0]], 24),
        ("{compute: {hpc: {instance_hour: 1}}, storage: {nfs: {transfer_gb: 0.09}}}", [job(), MOUNT], 2.9),
    ],
)
def test_a_two_hour_run_costs(desk, prices, records, cost):
    desk.add(run(2 * HOUR, *records))
    desk.price(prices)
    assert [(row["mean"], row["cost"]) for row in desk.compare("--measure", "cost")] == [pytest.approx((cost, cost))]


@pytest.mark.parametrize(
    ("prices", "records", "reason"),
    [
        ("{compute: {aws: {instance_hour: 3}}}", [], "compute 'hpc' has no price"),
        ("{compute: {hpc: {instance_hour: 3}}, storage: {s3: {gb_month: 1}}}", [], "storage 'nfs' has no price"),
        (TYPES, [job(instance_type="huge")], "instance type 'huge' has no price"),
        (TYPES, [job(instance_type="big"), job(instance_type="small")], "several instances"),
        ("{compute: {hpc: {instance_hour: 3}}}", [*ON_TWO_NODES, job(node="b")], "several instances"),
        ("{compute: {hpc: {instance_hour: 3}}}", [*ON_TWO_NODES, ON_FOUR_NODES], "spans several nodes"),
        ("{compute: {hpc: {instance_hour: 3}}}", [job(node="a,b")], "spans several nodes"),
        ("{compute: {hpc: {instance_hour: 3}}}", [job(status="cached"), job()], "resumed"),
        ("{compute: {hpc: {core_hour: 1}}}", [SIZED, job(execution_seconds=5)], "requested CPUs"),
        ("{compute: {hpc: {gb_hour: 1}}}", [job(cpus=1, execution_seconds=5)], "requested memory"),
        ("{storage: {nfs: {gb_month: 1}}}", [job(), FILES[0], FILES[2]], "its intermediate files"),
        ("{storage: {nfs: {gb_month: 1}}}", [job(), *FILES[:2], FILES[2]._replace(complete=False)], "output files"),
        ("{storage: {nfs: {transfer_gb: 1}}}", [], "no Rclone daemon"),
        (
            "{storage: {nfs: {transfer_gb: 1}}}",
            [job(), MOUNT._replace(measures={"transferred_bytes": 5, "pending_uploads": 1})],
            "lacks some of its own",
        ),
    ],
)
def test_a_missing_price_or_measure_means_no_cost(desk, prices, records, reason):
    desk.add(run(2 * HOUR, *records))
    desk.price(prices)
    assert desk.compare("--measure", "cost") == []
    assert all(row["cost"] is None and row["unbeaten"] is None for row in desk.compare())
    assert reason in desk("compare", "--measure", "cost").stderr


def test_without_a_rival_nothing_is_unbeaten(desk):
    desk.add(runs([HOUR] * 2, compute="only"))
    desk.price("{currency: EUR, instance_types: {only: 10}}")
    assert [(row["cost"], row["unbeaten"]) for row in desk.compare()] == [(10, None)]
    assert "Unbeaten" not in desk("compare", "--measure", "cost").stdout


def test_cost_against_time_names_what_nothing_beats(desk):
    for compute, hours in {"quick": 1, "cheap": 4, "poor": 5, "unpriced": 0.5}.items():
        desk.add(runs([hours * HOUR] * 2, compute=compute))
    with pytest.raises(DatapilotError, match="no cost without prices"):
        desk("compare", "--measure", "cost")
    desk.price("{currency: EUR, instance_types: {quick: 10, cheap: 1, poor: 1}}")
    assert [(row["compute"], row["cost"], row["currency"], row["unbeaten"]) for row in desk.compare()] == [
        ("unpriced", None, None, None),
        ("quick", 10, "EUR", None),
        ("cheap", 4, "EUR", None),
        ("poor", 5, "EUR", False),
    ]
    desk.price("{currency: EUR, instance_types: {quick: 10, cheap: 1, poor: 1, unpriced: 100}}")
    assert [row["unbeaten"] for row in desk.compare()] == [True, True, True, False]
    desk.add(runs([1] * 2, compute="cheap", status="failed"))
    assert [row["unbeaten"] for row in desk.compare()] == [True, True, None, True]
    assert "Cost (compute only) against time" in desk("compare").stdout


def test_prices_as_people_type_them(site):
    typed = "Prices:\n  Currency: usd\n  instance types:\n    a: $0.34\n    b: 0,34\n    c: 0.34 $\n    d: 0,340\n"
    assert set(read_prices(site.write("a.yaml", typed.encode("utf-8-sig"))).instance_types.values()) == {0.34}
    assert read_prices(site.write("b.yaml", "prices:\n  currency: EUR\n")) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "  compute:\n    hpc:\n      cpu_hour: 1",
            "line 4: unknown name 'cpu_hour'; the names here are instance_hour",
        ),
        ("  compute:\n    hpc:\n      core_hour:", "line 4: core_hour '' is blank"),
        ("  compute:\n    hpc: 0.3", "line 3: hpc must hold lines"),
        ("  compute:\n    hpc:", "line 3: hpc needs instance_hour"),
        ("  compute:\n    hpc: {core_hour: 1, instances: 2}", "line 3: instances must be"),
        ("  instance_types:\n    a: -1", "line 3: a '-1' is negative"),
        ("  instance_types:\n    a: .nan", "line 3: a '.nan' is not a number"),
        ("  instance_types:\n    a: 1,008", "line 3: a '1,008' is ambiguous"),
        ("  instance_types:\n    a: $1\n    b: €1", "line 4: b is in €, not"),
        ("  storage:\n    s3: {gb_month: 1, files: [logs]}", "line 3: files must list"),
    ],
)
def test_a_bad_price_is_refused_by_line(site, text, message):
    with pytest.raises(InputError, match=message):
        read_prices(site.write("datapilot.yaml", f"prices:\n{text}\n"))


@needs_corpus
def test_the_published_costs_of_cwl_metrics(desk):
    def rows(name):
        return list(csv.DictReader((CORPUS / "cwl-metrics" / name).read_text().splitlines(), delimiter="\t"))

    prices = {row["Instance.type"]: row["Linux.UNIX.Usage..per.Hour."] for row in rows("instances.tsv")}
    desk.price(json.dumps({"instance_types": prices}))
    published = {}
    for row in rows("medians-one-sample.tsv"):
        desk.add(run(float(row["Workflow duration"]), pipeline=row["Workflow name"], compute=row["Instance type"]))
        published[row["Workflow name"], row["Instance type"]] = row["Cost per run"]
    found = desk.compare()
    assert {(row["pipeline"], row["compute"]): f"{row['cost']:.4f}" for row in found} == published
    assert len(published) == 12
    unbeaten = [row["compute"] for row in found if row["unbeaten"] and row["pipeline"] == "hisat2-cufflinks"]
    assert unbeaten == ["c5.4xlarge", "m5.2xlarge", "c5.2xlarge"]
