"""Reading the crates of other tools."""

import shutil
from operator import itemgetter

import pytest

from tests.export.crates import COMPSS, METADATA, NF, action, entities_of, export, foreign, ref, term
from tests.export.ledgers import TRACE, Desk, write
from tests.support.tools import CORPUS, needs_corpus

MINUTE = {"startTime": "2024-10-17T14:00:00Z", "endTime": "2024-10-17T14:01:00Z"}


def test_nextflow_terms_in_their_stated_units(empty):
    terms = [("realTime", "2000", "MilliSEC"), ("percentCPU", "150.0", None), ("peakRSS", 2, "MebiBYTE")]
    terms += [("peakVMEM", "3", "MegaBYTE"), ("rChar", "10", "BYTE"), ("wChar", "0", None)]
    foreign(
        "c",
        *action("#whole", "main.nf", **MINUTE, actionStatus=ref("http://schema.org/FailedActionStatus")),
        *action("#a", "#ALIGN", *(term(f"#{name}", NF + name, *rest) for name, *rest in terms), **MINUTE),
        *action("#b", "#SORT", **MINUTE, actionStatus="FailedActionStatus", description="sort --key hunter2"),
        {"@id": "sub.nf", "@type": ["File", "ComputationalWorkflow"]},
        *action("#subworkflow", "sub.nf", **MINUTE),
    )
    assert (empty.take("c"), empty.take("c")) == ({"c": "new"}, {"c": "unchanged"})
    assert {job.step: (job.status, job.measures) for job in empty.jobs("c")} == {
        "SORT": ("failed", {"work_seconds": 60}),
        "ALIGN": (
            "completed",
            {"work_seconds": 2, "cpu_seconds": 3, "read_bytes": 10, "written_bytes": 0}
            | {"peak_resident_memory_bytes": 2**21, "peak_virtual_memory_bytes": 3_000_000},
        ),
    }
    assert (empty.runs()["c"]["status"], empty.runs()["c"]["wall_seconds"]) == ("failed", 60)
    assert "hunter2" not in str(empty.dump())


COMPSS_TERMS = (
    term("#overall.app.executionTime", f"{COMPSS}executionTime", "59000", "MilliSEC"),
    term("#n1.multiply.avgTime", f"{COMPSS}avgTime", "20", "MilliSEC"),
    term("#n2.multiply.executions", f"{COMPSS}executions", "None"),
    term("#n1.memAvg", f"{COMPSS}memAvg", "41.5", "PERCENT"),
    *(term(f"#n{n}.byteSent", f"{COMPSS}byteSent", f"{n}00", "BYTE") for n in (1, 2)),
    term("#n1.byteRead", f"{COMPSS}byteRead", "7", "BYTE"),
)


def test_compss_terms_are_summed_over_nodes_and_percentages_are_no_sizes(empty):
    empty.take(foreign("c", *action("#whole", "main.nf", *COMPSS_TERMS, **MINUTE)))
    (job,) = empty.jobs("c")
    assert job.measures == {"work_seconds": 59, "network_sent_bytes": 300, "disk_read_bytes": 7}


@pytest.mark.parametrize("has_jobs", [True, False])
def test_unknown_terms_are_kept_through_tables_and_written_out_again(empty, tmp_path, has_jobs):
    energy = term("#energy", "https://example.org/terms#energy", 1.5, "J")
    job = action("#a", "#ALIGN", energy, **MINUTE) if has_jobs else []
    empty.take(foreign("c", *action("#whole", "main.nf", *COMPSS_TERMS, **MINUTE), *job))
    empty("export", "--level=job", "-o", "jobs.csv")
    second, third = Desk(tmp_path / "second"), Desk(tmp_path / "third")
    second.take("jobs.csv")
    for folder in ("new", "new", "c"):
        export(second, "c", folder)
        entities = entities_of(folder)
        linked = [entities[link["@id"]] for entity in entities.values() for link in entity.get("resourceUsage", ())]
        others = [t for t in linked if "datapilot" not in t["propertyID"]]
        assert sorted(others, key=itemgetter("@id")) == sorted([*COMPSS_TERMS, *job[1:]], key=itemgetter("@id"))
        third.take(folder)
        assert third.jobs("c") == empty.jobs("c")


@pytest.mark.parametrize("order", [("c", "trace.txt"), ("trace.txt", "c")])
def test_a_crate_and_the_trace_of_its_run_are_one_run(empty, order):
    write("trace.txt", TRACE)
    foreign("c", *action("#ab/000003", "#SORT", term("#t", f"{NF}realTime", "2000")))
    empty.take(*order)
    (run,) = empty.runs().values()
    assert (run["jobs"], run["work_seconds"]) == (3, 17.234)


def test_crates_with_the_same_ids_are_still_two_runs(empty):
    for day in (17, 18):
        times = {key: value.replace("17", str(day)) for key, value in MINUTE.items()}
        empty.take(foreign("c", *action("#a", "#ALIGN", **times)))
    assert [run["compared"] for run in empty.runs().values()] == [True, True]


def test_several_runs_in_one_crate(empty):
    entities = []
    for n in (1, 2):
        entities += action(f"#run{n}", "main.nf") + action(f"#job{n}", "#SORT", term(f"#t{n}", f"{NF}realTime", n))
        entities += [{"@id": f"#control{n}", "@type": "ControlAction", "object": ref(f"#job{n}")}]
    assert "no OrganizeAction ties '#job1' to one" in empty.refusal("import", foreign("c", *entities))
    for n in (1, 2):
        entities += [
            {"@id": f"#{n}", "@type": "OrganizeAction", "object": ref(f"#control{n}"), "result": ref(f"#run{n}")}
        ]
    empty.take(foreign("c", *entities))
    assert [run["work_seconds"] for run in empty.runs().values()] == [0.001, 0.002]


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        ([], "records no run"),
        (action("#a", "#SORT"), "has nothing to measure"),
        (action("#a", "#SORT", term("#t", f"{NF}rChar", "lots")), "the value 'lots' of '#t' is not a number"),
        (action("#a", "#SORT", term("#t", f"{NF}rChar", "1", "SEC")), "the unit 'SEC' of '#t' is no unit of bytes"),
        (action("#a", "#SORT", startTime="at 9:00"), "the startTime 'at 9:00' of '#a'"),
        (action("#a", "#SORT", **MINUTE | {"startTime": "2025-01-01T00:00:00Z"}), "ends before it starts"),
        ([{"name": "x"}], "has an entity without an @id"),
    ],
)
def test_bad_crates_are_refused(empty, entities, message):
    assert message in empty.refusal("import", foreign("c", *entities))
    assert not empty.runs()


@needs_corpus
def test_public_crates(empty):
    crates = CORPUS / "rocrate"
    empty.take(crates / "nextflow-trace" / METADATA, crates / "revsort")
    traced, revsort = empty.runs()["nextflow-trace"], empty.runs()["revsort"]
    # The sums of the trace that lies beside the crate.
    assert [traced[key] for key in ("jobs", "read_bytes", "written_bytes")] == [3, 457_664, 622]
    assert (traced["work_seconds"], revsort["wall_seconds"]) == (pytest.approx(0.026), 7.809015)
    assert "has nothing to measure" in empty.refusal("import", crates / "nf-prov")
    for name in ("provenance-valid", "no-propertyid", "no-unitcode"):
        desk = Desk(empty.folder.with_name(f"ledger-{name}"))
        shutil.copytree(crates / name, name, copy_function=shutil.copyfile)
        desk.take(name)
        export(desk, name, name)
        export(desk, name, f"new-{name}")
        assert entities_of(f"new-{name}")["#rev-run-realTime"]["value"] == "12"
        assert desk.take(name, f"new-{name}") == {name: "unchanged"}
