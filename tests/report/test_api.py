"""The JSON API, against the commands whose rows it gives."""

import csv
import io
import json
import re
from urllib.parse import quote

import pytest
import requests

from tests.report import examples
from tests.report.examples import AWKWARD, START, job, run
from tests.support.site import Site
from tests.support.tools import PROJECT, wait_for


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("api"))
    namesakes = [job("sort", at=START + n)._replace(id=f"s{n}") for n in range(4)]
    aligners = {"nfs-1": {"aligner": "star"}, "nfs-2": {"aligner": "bwa"}, "large": {"aligner": "bwa"}}
    study = [report._replace(tags=aligners.get(report.labels.run)) for report in examples.study()]
    site.spool([*study, *run("a/jobs", *namesakes, job("sort #2"), job("zip"), pipeline="names")])
    with site.serving() as exporter:
        yield site, f"{exporter.url}/api/v1"


def get(url, **options):
    return requests.get(url, timeout=60, **options)


def walk(url, between_pages=lambda: None):
    found = []
    while url:
        page = get(url).json()
        found += page["data"]
        url = page["next"]
        between_pages()
    return found


def in_any_order(rows):
    return sorted(map(json.dumps, rows))


def test_runs_are_the_rows_of_export(served):
    site, api = served
    exported = json.loads(site("export", "--format", "json").stdout)
    assert in_any_order(walk(f"{api}/runs?limit=4")) == in_any_order(exported)
    assert get(f"{api}/runs?format=csv").content.decode() == site("export").stdout
    assert [row["run"] for row in walk(f"{api}/runs?storage=blob&status=succeeded&limit=1")] == ["blob-1", "blob-2"]
    assert get(f"{api}/runs?storage=tape").json() == {"data": [], "next": None}
    for name in (AWKWARD, "a/jobs"):
        assert get(f"{api}/runs/{quote(name, safe='')}").json() == {
            "data": next(r for r in exported if r["run"] == name)
        }


@pytest.mark.parametrize("name", ["blob-2", "a/jobs"])
def test_jobs_keep_their_labels_and_attempts_wherever_a_page_ends(served, name):
    site, api = served
    url, export = f"{api}/runs/{quote(name, safe='')}/jobs", ("export", "--level", "job", "--run", name)
    assert in_any_order(walk(f"{url}?limit=1")) == in_any_order(json.loads(site(*export, "--format", "json").stdout))
    assert get(f"{url}?format=csv").text == site(*export).stdout


def test_comparisons_are_the_rows_of_compare(served):
    site, api = served
    compared = json.loads(site("compare", "--measure", "work_seconds", "--format", "json").stdout)
    assert walk(f"{api}/comparisons?measure=work_seconds") == compared
    assert in_any_order(walk(f"{api}/comparisons?measure=work_seconds&limit=1")) == in_any_order(compared)
    table = get(f"{api}/comparisons?measure=work_seconds&pipeline=rna&samples=8&format=csv").text
    assert [(row["storage"], row["mean"]) for row in csv.DictReader(io.StringIO(table))] == [
        ("nfs", "20"),
        ("blob", "50"),
    ]


@pytest.mark.parametrize("by", ["aligner", "pipeline"])
def test_comparisons_rank_by_a_tag_or_label(served, by):
    site, api = served
    compared = json.loads(site("compare", "--by", by, "--format", "json").stdout)
    assert len({row[by] for row in compared}) > 1
    assert walk(f"{api}/comparisons?by={by}") == compared
    assert in_any_order(walk(f"{api}/comparisons?by={by}&limit=1")) == in_any_order(compared)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        *((f"runs?limit={text}", "limit") for text in ("0", "-1", "ten", "10001", "")),
        *((f"runs?after={text}", "after") for text in ("3", "é", "bnVsbA==", "WyJhIl0=")),
        *((f"comparisons?by={text}", "by") for text in ("run", "alinger")),
        ("runs?samples=many", "samples"),
        ("runs?status=done", "status"),
        ("runs?format=xlsx", "format"),
        ("runs?pipline=rna", "pipline"),
        ("runs?storage=a&storage=b", "storage"),
        ("runs/nfs-1/jobs?pipeline=rna", "pipeline"),
        ("comparisons?measure=speed", "measure"),
        ("comparisons?measure=cost", "measure"),
    ],
)
def test_a_bad_parameter_is_named(served, query, named):
    response = get(f"{served[1]}/{query}")
    assert response.status_code == 400
    assert re.search(rf"parameter \W?{named}", response.text)


def test_it_only_reads_and_stands_behind_the_guard(served):
    api = served[1]
    assert [get(f"{api}/runs/gone{end}").status_code for end in ("", "/jobs", "/jobs?format=csv")] == [404] * 3
    assert requests.delete(f"{api}/runs/nfs-1", timeout=60).status_code == 405
    assert get(f"{api}/runs", headers={"Host": "elsewhere.example"}).status_code == 403


def test_next_leads_back_through_a_proxy(served):
    headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "hpc.example", "X-Forwarded-Prefix": "/dp"}
    page = get(f"{served[1]}/runs?limit=1", headers=headers).json()
    assert page["next"].startswith("https://hpc.example/dp/api/v1/runs?limit=1&after=")


def test_the_guides_line_of_pandas_loads_every_run(served):
    (program,) = re.findall(
        r"```python\n(import pandas.*?)```", (PROJECT / "docs/reference/api.md").read_text(), re.DOTALL
    )
    names = {}
    exec(program.replace("http://localhost:10470/api/v1", served[1]), names)
    assert len(names["runs"]) == 9
    assert names["runs"].groupby("storage")["work_seconds"].sum()["blob"] == 40 + 60 + 100


def test_no_run_is_missed_or_repeated_while_others_come_and_go(site):
    site.spool([report for n in range(6) for report in run(f"r{n}", job("a", at=START + n))])
    with site.serving() as exporter:
        api = f"{exporter.url}/api/v1"
        first = get(f"{api}/runs?limit=3").json()
        gone = first["data"][-1]["run"]
        site("runs", "delete", gone)
        site.spool(run("began-earlier", job("a", at=START - 100)))
        wait_for(lambda: get(f"{api}/runs/began-earlier").ok, "the new run")
        names = [row["run"] for row in first["data"] + walk(first["next"])]
    assert sorted(names) == ["began-earlier", "r0", "r1", "r2", "r3", "r4", "r5"]
