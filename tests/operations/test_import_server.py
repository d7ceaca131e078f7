"""datapilot import --server"""

import json

import pytest
import requests

from datapilot.errors import InputError
from datapilot.model.records import Job, Labels, Launch, Run
from datapilot.wire import launch_codec
from datapilot.wire.body import Body
from tests.operations.support import TOKEN, trace
from tests.support.site import Site
from tests.support.tools import CORPUS, DATAPILOT, free_port, needs_corpus, running, wait_for

JOB = Job("1", "A (1)", "A", "failed", {"work_seconds": 0.1, "pending_seconds": -1}, 2, 137, "n", 1.5, 2, 3, "retry")
FILE = launch_codec.ImportedFile(
    [Launch("/a/trace.txt", "trace", "a", [JOB], Run("failed", 1, 3), fragment=True, labels=Labels(pipeline="p"))],
    Labels(run="é"),
    growing=True,
)


@pytest.fixture
def laptop(tmp_path):
    return Site(tmp_path / "laptop")


EMPTY_LAUNCH = '{"source":"","format":"","suggested_name":"","fragment":false,"labels":{},"run":{},"jobs":[]},'


def decoded(sent):
    return launch_codec.decode(Body(sent, False, len(sent)))


def test_a_laptop_imports_with_no_ledger_of_its_own(site, laptop):
    first, second = laptop.write("a.txt", trace(("A", 30, 0), ("B", 12, 0))), laptop.write("b.txt", trace(("C", 1, 0)))
    env = {"DATAPILOT_TOKEN": TOKEN}
    with site.serving(env=env) as exporter:
        flags = ("--server", exporter.url, "--run", "one", "--storage", "nfs", "--format", "json")
        refused = laptop("import", first, second, *flags, check=False)
        assert (refused.returncode, refused.stderr.count("token is missing or wrong")) == (1, 1)

        changes = [json.loads(laptop("import", first, *flags, env=env).stdout)[0]["change"] for _ in range(2)]
        assert changes == ["new", "unchanged"]
        merging = laptop("import", second, *flags, env=env, check=False)
        assert f"datapilot: {second}: the run 'one' already holds other jobs" in merging.stderr

        assert requests.post(f"{exporter.url}/api/v1/launches", b"[]", auth=("", TOKEN)).status_code == 400
        samples = exporter.scrape()
    assert sorted(samples.values("datapilot_job_work_seconds", run="one", storage="nfs")) == [12, 30]
    assert samples.one("datapilot_exporter_records_refused_total") == 1
    assert not laptop.data_dir.exists()


@needs_corpus
def test_real_files_give_the_same_series_either_way(site, laptop):
    folder = CORPUS / "nextflow"
    paths = [folder / "sets/rnaseq-storage/ceph-3.csv", folder / "command-trace", *sorted(folder.glob("traces/*"))[::3]]
    paths += sorted(folder.glob("reports/*"))[:2]
    laptop("import", *paths, check=False)
    with site.serving() as exporter:
        laptop("import", *paths, "--server", exporter.url, check=False)

    def lines(where):
        return [line for line in where("metrics").stdout.splitlines() if "datapilot_exporter_" not in line]

    assert len(local := lines(laptop)) > 1000
    assert lines(site) == local


def test_following_waits_for_an_exporter_that_is_down(site, laptop):
    path, log, port = laptop.write("trace.txt", trace(("A", 5, 0))), laptop.folder / "log", free_port()
    command = [DATAPILOT, "import", path, "--follow", "--server", f"127.0.0.1:{port}"]
    with running(command, log, env=laptop.environment) as follower:
        wait_for(lambda: "trying again" in log.read_text(), "the complaint")
        with site.serving(port=port) as exporter:
            wait_for(lambda: exporter.scrape().where("datapilot_run_info", status="running"), "the run")
            follower.terminate()
            assert follower.wait(60) == 0
            assert exporter.scrape().where("datapilot_run_info", status="succeeded")


def test_a_typed_data_directory_beats_a_configured_server(laptop):
    path, server = laptop.write("trace.txt", trace(("A", 5, 0))), f"127.0.0.1:{free_port()}"
    laptop("import", path, "--run", "here", "--data-dir", laptop.data_dir, env={"DATAPILOT_SERVER": server})
    assert laptop.runs().keys() == {"here"}
    both = laptop("import", path, "--data-dir", laptop.data_dir, "--server", server, check=False)
    assert "--server or --data-dir" in both.stderr


def test_a_file_arrives_as_it_was_read():
    assert decoded(launch_codec.encode(FILE)) == FILE


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format":2', '"format":99', "use one Datapilot version"),
        ('"growing":true', '"growing":1', "growing is missing"),
        ('"work_seconds":0.1', '"work_seconds":NaN', "job 1: the job record: measures work_seconds must be a number"),
        ('"work_seconds"', '"x; DROP"', "unknown field"),
        ('"jobs":[', '"jobs":[{"id":"1","name":"b","step":"b","status":"cached","measures":{}},', "the same id"),
        ('"pipeline":"p"', '"pipeline":"a\\nb"', "line break"),
        ('"launches":[', '"launches":[7,', "{ was expected"),
        ('"launches":[', '"launches":[' + EMPTY_LAUNCH * 10_001, "more than 10,000 runs"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_request_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        decoded(launch_codec.encode(FILE).replace(old.encode(), new.encode()))
