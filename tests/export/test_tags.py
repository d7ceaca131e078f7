"""Tags, notes and exclusion: how runs get them, what they select, and that they travel."""

import csv
import io
import json

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from datapilot.analysis.prediction import history
from datapilot.model.records import Labels, Run
from datapilot.model.tags import listed_tags
from datapilot.probe.nextflow.log import LaunchLog
from datapilot.readers.nextflow import weblog
from datapilot.store.ledger import Ledger
from tests.export.crates import complaints
from tests.export.ledgers import TRACE, Desk, write
from tests.importing.files import report, task, trace

NOTE = '=slow, as "n1" was swapping'


def typed(desk, *rows):
    """Each row is a run's name, compute, tags, wall time and, if it is not 4, its number of jobs."""
    lines = [
        f'{name},p,{compute},"{tags}",2025-01-{day:02}T00:00:00Z,{wall},{wall},{jobs[0] if jobs else 4}'
        for day, (name, compute, tags, wall, *jobs) in enumerate(rows, 1)
    ]
    header = "run,pipeline,compute,tags,started_at,wall_seconds,work_seconds,jobs"
    desk.take(write("typed.csv", "\n".join([header, *lines])))


def ranked(desk, *flags):
    result = desk("compare", "--format=json", *flags)
    return json.loads(result.stdout), result.said


def remarks(desk):
    return {name: (run["tags"], run["note"], run["excluded"], run["compared"]) for name, run in desk.runs().items()}


def test_an_edit_beats_a_flag_which_beats_the_variable_and_the_engine(empty, monkeypatch):
    write("report.html", report([task(1)], script_id="0123456789abcdef"))
    monkeypatch.setenv("DATAPILOT_TAG", "queue=long, flags=-a,-b")
    empty.take("report.html", "--tag", "Queue=short")
    assert empty.runs()["calm_curie"]["tags"] == {"flags": "-a,-b", "queue": "short", "version": "0123456789"}
    empty.take("report.html", "--tag=version=2.0")
    empty("runs", "label", "calm_curie", "--tag=queue=gpu", "--tag=flags=")
    empty.take("report.html")
    assert empty.runs()["calm_curie"]["tags"] == {"queue": "gpu", "version": "2.0"}


def test_a_live_run_takes_its_tags_and_a_bad_one_does_not_stop_it(site):
    flags = ("--run=r", "--tag=aligner=star", "--tag=two words=x")
    result = site("run", *flags, "--", "true", env={"DATAPILOT_TAG": 'aligner=bwa,size=5"'})
    assert "'two words' must be" in result.stderr
    series = site.metrics().where("datapilot_run_tag_info", run="r")
    assert {one.labels["key"]: one.labels["value"] for one in series} == {"aligner": "star", "size": '5"'}


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        (["star"], "has no value"),
        (["a="], "has no value"),
        (["storage=nfs"], "is a label"),
        (["a'b=1"], "must be a letter"),
        (["a=1", "A=2"], "given twice"),
        (["a=" + "x" * 201], "longer than 200"),
        ([f"k{number}=1" for number in range(51)], "more than 50"),
    ],
)
def test_a_bad_tag_is_refused(empty, tags, message):
    assert message in empty.refusal("import", write("t.txt", TRACE), *(f"--tag={tag}" for tag in tags))
    assert empty.runs() == {}


@given(
    st.dictionaries(
        st.from_regex(r"k[a-z0-9_]{0,4}", fullmatch=True), st.from_regex(r"x[-a-z, ]{0,6}x", fullmatch=True)
    )
)
def test_a_list_of_tags_reads_back(tags):
    for separator in (",", "; ", "\n"):
        assert listed_tags(separator.join(f"{key}={value}" for key, value in tags.items())) == tags


def test_tags_filter_and_follow_edits_and_deletion(empty):
    typed(empty, ("a", "x", "tool=star, q=1", 1), ("b", "x", "tool=star", 2), ("c", "x", "tool=bwa, q=1", 3))

    def names(*tags, command=("runs", "list")):
        listed = empty(*command, "--format=csv", *(f"--tag={tag}" for tag in tags)).stdout
        return [row["run"] for row in csv.DictReader(io.StringIO(listed))]

    assert names("tool=star") == names("tool=star", command=("export",)) == ["a", "b"]
    assert names("tool=star", "q=1") == ["a"]
    assert [row["mean"] for row in ranked(empty, "--tag=q=1")[0]] == [2]
    empty("runs", "label", "c", "--tag=tool=star")
    empty("runs", "delete", "a")
    assert (names("tool=star"), names("tool=bwa")) == (["b", "c"], [])


def test_an_excluded_run_counts_neither_in_a_mean_nor_as_a_failure(empty):
    typed(empty, ("a", "x", "", 10), ("b", "x", "", 12), ("slow", "x", "", 98), ("cancelled", "x", "", 1))
    empty("runs", "label", "cancelled", "--status=failed")
    empty("runs", "label", "slow", "cancelled", "--exclude", "--note", NOTE)
    ((row,), said) = ranked(empty)
    assert (row["mean"], row["failed_runs"], row["caveat"]) == (11, 0, None)
    assert "excluded" in said
    assert empty.runs()["slow"]["status"] == "succeeded"
    assert NOTE in empty("runs", "show", "slow").stdout
    empty("runs", "label", "slow", "--include", "--note=")
    assert (ranked(empty)[0][0]["mean"], empty.runs()["slow"]["note"]) == (40, None)


def test_predictions_do_not_learn_from_an_excluded_run(empty):
    empty.take(write("t.csv", "run,pipeline,step,work_seconds\nusual,p,a,1\nslow,p,a,99\n"))
    empty("runs", "label", "slow", "--exclude")
    with Ledger(empty.folder) as ledger, ledger.reading() as db:
        assert [run.labels.run for run in history.past_runs(db, "p")] == ["usual"]
        assert [job.outcome["work_seconds"] for job in history.job_examples(db)] == [1]


def test_by_ranks_a_tag_whose_values_have_other_jobs(empty):
    star = [(f"s{n}", "x", "aligner=star", 100 + n, 9) for n in range(3)]
    salmon = [(f"a{n}", "x", "aligner=salmon, cost=low", 50 + n, 4) for n in range(3)]
    typed(empty, *star, *salmon, ("untagged", "x", "", 1))
    rows, said = ranked(empty, "--by=aligner")
    assert [(row["aligner"], row["mean"], row["verdict"]) for row in rows] == [
        *(("salmon", 51, "best"), ("star", 101, "worse"))
    ]
    assert "compute" not in rows[0]
    assert "without the tag aligner or counted in another run: 1 run" in said
    assert "same mix" not in said
    assert "salmon is best" in empty("compare", "--by=aligner").stdout
    assert [row["tag_cost"] for row in ranked(empty, "--by=cost")[0]] == ["low"]
    assert "has aligner, cost" in empty.refusal("compare", "--by=alinger")


def test_a_ranking_says_when_a_tag_could_explain_its_gap(empty):
    # y is slower at either level, but ran the slow level less often.
    x = [(f"x{n}", "x", f"level={level}, ticket=x{n}", 10 * level) for n, level in enumerate((1, 9, 9, 9))]
    y = [(f"y{n}", "y", f"level={level}, ticket=y{n}", 11 * level) for n, level in enumerate((1, 1, 1, 9))]
    typed(empty, *x, *y)
    assert "differ in their runs' level, so the gap" in empty("compare").stdout
    assert "differ in their runs' level, so the gap" in ranked(empty)[1]
    assert "differ in their runs'" not in ranked(empty, "--tag=level=1")[1]
    assert "differ in their runs'" not in ranked(empty, "--by=level")[1]


def test_by_takes_a_label_and_says_when_the_places_differ(empty):
    typed(empty, ("a", "x", "tool=1", 10), ("b", "x", "tool=1", 12), ("c", "y", "tool=2", 20), ("d", "y", "tool=2", 24))
    assert "same mix of compute and storage" in ranked(empty, "--by=tool")[1]
    rows, said = ranked(empty, "--by=compute")
    assert [(row["compute"], row["mean"]) for row in rows] == [("x", 11), ("y", 22)]
    assert said == "p, unknown samples: The groups differ in their runs' tool, so the gap may come from that.\n"
    empty("runs", "label", "b", "d", "--pipeline=q")
    assert [(row["pipeline"], row["mean"]) for row in ranked(empty, "--by=pipeline")[0]] == [("p", 15), ("q", 18)]


def test_a_mean_over_several_versions_says_so(empty):
    typed(empty, ("a", "x", "version=1.0", 10), ("b", "x", "version=2.0", 12), ("c", "y", "version=2.0", 20))
    rows, said = ranked(empty)
    assert [row["caveat"] for row in rows] == ["mixes versions", None]
    assert "such as 1.0 and 2.0" in said
    assert "such as 1.0 and 2.0" in empty("compare").stdout
    assert "mix versions" not in ranked(empty, "--tag=version=2.0")[1] + ranked(empty, "--by=version")[1]


@pytest.mark.parametrize(("revision", "version"), [("3.14.0", "3.14.0"), ("master", "33df0c05ef")])
def test_the_log_the_report_and_the_weblog_spell_a_version_alike(empty, revision, version):
    commit = "33df0c05ef99d1d9af97d1d74681ab0452612abb"
    launching = (
        f"Launching `https://github.com/nf-core/rnaseq` [calm_curie] DSL2 - revision: {commit[:10]} [{revision}]"
    )
    log = LaunchLog(io.BytesIO(f"Oct-17 13:52:13.001 [main] DEBUG nextflow.cli.CmdRun - {launching}\n".encode()))
    log.read_on()
    stated = f"revision <code>{revision}</code> (commit hash <code>{commit}</code>)"
    empty.take(write("report.html", report([task(1)], script_id="f" * 32).replace("<p>", stated)))
    workflow = {"revision": revision, "commitId": commit, "scriptId": "f" * 32}
    event = {"event": "started", "runName": "n", "runId": "i", "metadata": {"workflow": workflow}}
    (heard,) = weblog.reports_from(event, Labels(), None)
    assert {log.version, empty.runs()["calm_curie"]["tags"]["version"], heard.version} == {version}


@pytest.mark.parametrize(
    "flags",
    [("-o", "out.csv"), ("--level=job", "-o", "out.tsv"), ("-o", "out.json"), ("--format=rocrate", "-o", "out")],
)
def test_remarks_survive_an_export_which_undoes_no_later_edit(empty, tmp_path, flags):
    empty.take(write("a/trace.txt", trace([task(1), task(2)])), "--tag=flags=--a=1,b=2", "--tag=n=007")
    empty.take(write("b/trace.txt", trace([task(1, launch=1)])))
    empty("runs", "label", "a", "--exclude", "--note", NOTE)
    empty("export", *flags)
    other = Desk(tmp_path / "other")
    other.take(flags[-1])
    assert remarks(other) == {
        "a": ({"flags": "--a=1,b=2", "n": "007"}, NOTE, True, False),
        "b": (None, None, False, True),
    }
    other("runs", "label", "a", "--include", "--note=", "--tag=n=")
    other.take(flags[-1])
    assert remarks(other)["a"] == ({"flags": "--a=1,b=2"}, None, False, True)


def test_a_campaign_is_one_valid_crate_that_brings_every_run_back(home, tmp_path):
    home("export", "--format=rocrate", "-o", "crate")
    assert complaints("crate", "process-run-crate") == []
    other = Desk(tmp_path / "other")
    other.take("crate")
    for name in home.runs():
        assert other.jobs(name) == home.jobs(name)
    figures = ("status", "compared", "jobs", "work_seconds", "rclone_read_bytes", "input_bytes")
    theirs, ours = (
        {name: [run[key] for key in figures] for name, run in desk.runs().items()} for desk in (other, home)
    )
    assert theirs == ours
    assert "need a new folder" in home.refusal("export", "--format=rocrate", "-o", "crate")


def test_results_folders_take_their_labels_and_tags_from_their_paths(empty):
    for launch, place in enumerate(("hpc/8samples_star", "cloud/16samples_salmon")):
        tasks, info = [task(1, launch=launch)], f"results/{place}/out/pipeline_info"
        write(f"{info}/execution_trace_2024-10-17_13-52-13.txt", trace(tasks))
        write(f"{info}/execution_report_2024-10-17_13-52-13.html", report(tasks, f"launch_{launch}"))
        write(f"results/{place}/out/multiqc/multiqc_general_stats.txt", "Sample\treads\na\t1\n")
    write("results/hpc/2samples_README", "Not a run.")
    empty.take("results/{compute}/{samples}samples_{aligner}", "--storage=nfs", "--tag=aligner=other")
    assert {name: (r["compute"], r["storage"], r["samples"], r["tags"]) for name, r in empty.runs().items()} == {
        "launch_0": ("hpc", "nfs", "8", {"aligner": "star"}),
        "launch_1": ("cloud", "nfs", "16", {"aligner": "salmon"}),
    }
    assert "fits no file" in empty.refusal("import", "resluts/{compute}")
    assert "samples must be a count" in empty.refusal("import", "results/{samples}")
    write("two/a_b_c/trace.txt", TRACE)
    assert "in two ways" in empty.refusal("import", "two/{compute}_{storage}")


def test_a_manifest_gives_tags_and_may_hold_patterns(empty):
    write("r/nfs/trace.txt", TRACE)
    empty.take("--manifest", write("runs.csv", "path,compute,tags\nr/{storage},hpc,aligner=star; q=1\n"))
    (run,) = empty.runs().values()
    assert (run["compute"], run["storage"], run["tags"]) == ("hpc", "nfs", {"aligner": "star", "q": "1"})


def test_figures_typed_in_later_can_be_corrected_and_overrule_no_measure(empty):
    empty.take(write("t.txt", TRACE), "--run=monday")
    empty("export", "-o", "before.csv")
    empty.take(write("sizes.csv", "run,input_bytes,rclone_read_bytes,written_bytes\nmonday,2 KB,5,6\n"))
    empty("export", "-o", "old.csv")
    said = empty("import", write("again.csv", "run,input_bytes,written_bytes,read_bytes\nmonday,3 KB,7,1\n")).said
    empty.take("old.csv", "before.csv")
    (run,) = empty.runs().values()
    figures = ("input_bytes", "rclone_read_bytes", "written_bytes", "read_bytes", "jobs", "compared")
    assert [run[key] for key in figures] == [3072, 5, 7, 7000, 3, True]
    assert "not taken from the table: read_bytes." in said


@pytest.mark.parametrize(
    "table",
    [
        "run,input_bytes\nmodnay,1\n",
        "run,pipeline,input_bytes\nmodnay,p,1\n",
        "run,rclone_read_bytes\nmodnay,1\n",
        "run,pipeline,rclone_read_bytes\nmonday,p,1\nmodnay,p,1\n",
    ],
)
def test_a_mistyped_name_makes_no_run(empty, table):
    empty.take(write("t.txt", TRACE), "--run=monday")
    before = empty.contents()
    assert "no run is called 'modnay'" in empty.refusal("import", write("late.csv", table))
    assert empty.contents() == before


def test_a_wrapper_around_nothing_under_a_mistyped_name_does_not_count(empty):
    empty.report(Labels("modnay", "p"), Run("succeeded", 1e9, 1e9 + 1), run_id="id")
    assert empty.runs()["modnay"]["compared"] is False


def test_tags_travel_to_an_exporter_and_filter_its_api_page_after_page(site):
    with site.serving(env={"DATAPILOT_TOKEN": "t" * 32}) as exporter:
        for launch, queue in enumerate("aba"):
            site.write(f"r{launch}/report.html", report([task(1, launch=launch)], f"r{launch}", script_id="f" * 32))
            flags = (f"--server={exporter.url}", f"--tag=queue={queue}")
            site("import", f"r{launch}", *flags, env={"DATAPILOT_TOKEN": "t" * 32})
        address, names = f"{exporter.url}/api/v1/runs?limit=1&tag=version={'f' * 10}&tag=queue=a", []
        while address:
            page = requests.get(address, timeout=60).json()
            address, names = page["next"], [*names, *(row["run"] for row in page["data"])]
        assert names == ["r0", "r2"]
        assert requests.get(f"{exporter.url}/api/v1/comparisons?tag=queue", timeout=60).status_code == 400
