"""Writing crates, and adding usage to those of others."""

import json
import subprocess
from pathlib import Path

import pytest
from rocrate.rocrate import ROCrate

from datapilot.model.records import Labels
from tests.export.crates import METADATA, UNIT, action, complaints, document_of, entities_of, export, foreign, ref, term
from tests.export.ledgers import RESUMED, TRACE, measured, write
from tests.slurm.listings import FIELDS, job_rows, listing
from tests.support.tools import tool

OWN = "https://w3id.org/ro/terms/datapilot#"


def usage_of(entities, identifier):
    terms = (entities[link["@id"]] for link in entities[identifier]["resourceUsage"])
    return {t["propertyID"].removeprefix(OWN): t["value"] for t in terms}


@pytest.mark.parametrize("run", ["wrapped", "broken", "traced"])
def test_a_run_survives_a_crate(home, empty, run):
    export(home, run)
    assert empty.take("crate") == {run: "new"}
    assert empty.runs()[run] == home.runs()[run]
    assert empty.jobs(run) == home.jobs(run)
    before = home.contents()
    home.take("crate")
    assert home.contents() == before


def test_a_run_of_totals_alone_survives_a_crate(home, empty):
    home("export", "--run=wrapped", "-o", "runs.csv")
    empty.take("runs.csv")
    export(empty, "wrapped")
    assert usage_of(entities_of("crate"), "#run")["work_seconds"] == "151.875"
    assert empty.take("crate") == {"wrapped": "unchanged"}


def test_a_crate_of_a_pruned_run_says_that_its_jobs_are_gone(home, empty):
    home("ledger", "prune", "--older-than=0")
    said = export(home, "traced")
    gone = "The run had 3 jobs. Their single records were pruned"
    assert gone in said
    assert gone in entities_of("crate")["./"]["description"]
    assert Path("crate/trace.txt").read_text() == TRACE
    empty.take(f"crate/{METADATA}")
    run = empty.runs()["traced"]
    assert (run["jobs"], run["read_bytes"], "pruned" in run["caveats"]) == (3, 7000, True)


def test_a_listing_is_attached_only_to_a_run_that_has_all_its_jobs(empty):
    fields = [field for field in FIELDS if field != "Comment"]
    empty.take(write("both.psv", listing(job_rows(5), job_rows(6), fields=fields)), "--run=both")
    empty.take(write("each.psv", listing(job_rows(7), job_rows(8), fields=fields)))
    assert "Attached" in export(empty, "both", "first")
    assert "holds jobs of another run" in export(empty, "slurm-7", "second")


def test_the_library_finds_an_action_for_each_job_with_units_and_the_trace(home):
    export(home, "traced", "crate", "--workflow", write("my main.nf", "workflow {}"), "--license=MIT")
    crate = ROCrate("crate")
    whole, *jobs = crate.get_by_type("CreateAction")
    assert (whole["instrument"], crate.mainEntity.language.name, crate.license) == (crate.mainEntity, "Nextflow", "MIT")
    assert [(job["instrument"]["name"], job["actionStatus"].rpartition("/")[2]) for job in jobs] == [
        ("MAIN:ALIGN", "FailedActionStatus"),
        ("MAIN:ALIGN", "CompletedActionStatus"),
        ("MAIN:SORT", "CompletedActionStatus"),
    ]
    usage = {t["propertyID"]: (t["value"], t["unitCode"]) for t in jobs[1]["resourceUsage"]}
    assert usage[f"{OWN}work_seconds"] == ("11.234", f"{UNIT}SEC")
    assert usage[f"{OWN}read_bytes"] == ("2000", f"{UNIT}BYTE")
    assert f"{OWN}written_bytes" not in usage
    assert crate.get("trace.txt")["about"] == [whole]
    assert Path("crate/trace.txt").read_text() == TRACE


def test_each_claimed_profile_passes_the_validator(home):
    export(home, "wrapped", "plain")
    assert entities_of("plain")["./"]["conformsTo"] == [ref("https://w3id.org/ro/wfrun/process/0.5")]
    assert complaints("plain", "process-run-crate") == []
    # This profile builds on the three others that such a crate claims.
    export(home, "traced", "full", "--workflow", write("run.sh", "true"))
    assert complaints("full", "provenance-run-crate") == []


def with_column(name, value):
    head, *rows = TRACE.splitlines()
    return "".join(f"{line}\n" for line in (f"{head}\t{name}", *(f"{row}\t{value}" for row in rows)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (with_column("script", "login hunter2"), "its script column may hold secrets"),
        (with_column("env", "KEY=hunter2"), "its env column may hold secrets"),
        (f"$ nextflow run x --key hunter2\n{TRACE}", "does not start with a plain header"),
        (RESUMED, "holds jobs of another run"),
        (None, "is not there any more"),
    ],
    ids=["script", "env", "title", "overwritten", "gone"],
)
def test_no_doubtful_trace_is_attached_unasked(home, text, reason):
    write("first/trace.txt", text) if text else Path("first/trace.txt").unlink()
    assert reason in export(home, "traced")
    assert [path.name for path in Path("crate").iterdir()] == [METADATA]
    assert "hunter2" not in Path("crate", METADATA).read_text()
    export(home, "traced", "crate", "--trace", write("mine.log", "hunter2"))
    assert entities_of("crate")["mine.log"]["about"] == [ref("#run")]


def test_exporting_again_changes_nothing_and_another_run_is_refused(home):
    export(home, "traced")
    before = entities_of("crate")
    export(home, "traced")
    assert "holds the usage of another run" in export(home, "wrapped", ok=False)
    assert entities_of("crate") == before
    assert sorted(path.name for path in Path("crate").iterdir()) == [METADATA, "trace.txt"]


def test_a_folder_of_other_files_is_left_alone(home):
    assert "neither empty nor a crate" in export(home, "traced", "first", ok=False)
    assert "needs -o" in home.refusal("export", "--format=rocrate")


def test_usage_is_added_to_a_crate_that_keeps_all_it_had(home, empty):
    theirs = term("#joules", "https://example.org/terms#energy", 5, "J")
    foreign(
        "theirs",
        *action("#whole", "main.nf", mine="kept"),
        *action("#task/ab000002" + "0" * 24, "#ALIGN", theirs),
        *action("#second", "#SORT", name="MAIN:SORT (s1)", startTime="2024-10-17T16:00:21"),
    )
    write("theirs/trace.txt", "another file")
    before = document_of("theirs")
    # One fault of its own shows that the validator is looking.
    del before["@graph"][2]["programmingLanguage"]
    write(f"theirs/{METADATA}", json.dumps(before))
    export(home, "traced", "theirs")
    after = entities_of("theirs")
    for entity in before["@graph"]:
        for key, value in entity.items():
            assert after[entity["@id"]][key] == value or after[entity["@id"]][key][: len(value)] == value
    assert before["@context"][1] in document_of("theirs")["@context"]
    assert (Path("theirs/trace.txt").read_text(), Path("theirs/2-trace.txt").read_text()) == ("another file", TRACE)
    assert usage_of(after, "#second")["read_bytes"] == "4000"
    assert usage_of(after, "#task/ab000002" + "0" * 24)["read_bytes"] == "2000"
    # The failed attempt had no action.
    assert sum(entity["@type"] == "CreateAction" for entity in after.values()) == 4
    (fault,) = complaints("theirs", "workflow-run-crate")
    assert "programmingLanguage" in fault
    empty.take(f"theirs/{METADATA}")
    assert empty.runs()["traced"] == home.runs()["traced"]
    assert empty.jobs("traced")[1].details["resource_usage"][0]["values"] == {"#joules": 5}


def test_namesakes_are_paired_by_time_and_never_guessed(empty):
    empty.report(Labels("r"), measured(1, "align a"), measured(2, "align b"))
    starts = ("2025-10-09T08:56:40Z", "2025-10-09T08:55:00Z")
    foreign("timed", *(action(f"#{n}", "#ALIGN", startTime=start)[0] for n, start in enumerate(starts)))
    export(empty, "r", "timed")
    assert [usage_of(entities_of("timed"), key)["work_seconds"] for key in ("#0", "#1")] == ["20.25", "10.125"]
    foreign("untimed", *action("#0", "#ALIGN"), *action("#1", "#ALIGN"))
    foreign("older", *(action(f"#{n}", "#ALIGN", startTime=f"2020-01-01T00:0{n}:00Z")[0] for n in (0, 1)))
    foreign("bare", *action("#whole", "main.nf", startTime="2020-01-01T00:00:00Z"))
    for folder, cause in (("untimed", "matches none"), ("older", "matches none"), ("bare", "another time")):
        before = document_of(folder)
        assert cause in export(empty, "r", folder, ok=False)
        assert document_of(folder) == before


def test_a_run_from_cwltools_provenance_folder_brings_its_workflow(empty):
    step = {"class": "CommandLineTool", "baseCommand": "true", "inputs": [], "outputs": []}
    steps = {"rest": {"run": step, "in": [], "out": []}}
    write("w.cwl", json.dumps({"cwlVersion": "v1.2", "class": "Workflow", "inputs": [], "outputs": [], "steps": steps}))
    subprocess.run([tool("cwltool"), "--no-container", "--provenance=made", "w.cwl"], check=True, capture_output=True)
    empty.take("made")
    assert "Wrote a Provenance Run Crate of 1 job" in export(empty, "made")
    assert Path("crate/packed.cwl").read_text() == Path("made/workflow/packed.cwl").read_text()
