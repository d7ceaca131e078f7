"""Darshan logs, against the darshan package's own report of them."""

import gzip
import json
import re
import shutil

import darshan
import pytest

from datapilot.analysis.clustering import datasets, features, profile
from datapilot.errors import DatapilotError, InputError
from datapilot.readers.darshan import log as darshan_log
from tests.clustering.support import LOGS, clustered, drops, planted_lines, run, write
from tests.support.tools import CORPUS, needs_corpus

MACSIO = next(LOGS.glob("*_macsio_*.darshan"))
WITH_POSIX = [LOGS / "example.darshan", LOGS / "ior_hdf5_example.darshan", MACSIO]


def reported(path):
    with darshan.DarshanReport(str(path), read_all=False) as report:
        report.mod_read_all_records("POSIX")
        return report.metadata, report.records["POSIX"].to_df()["counters"]


def test_counters_and_metadata_are_those_of_the_package():
    logs = list(darshan_log.read_many(WITH_POSIX))
    for path, log in zip(WITH_POSIX, logs, strict=True):
        metadata, counters = reported(path)
        for name in ("opens", "reads", "writes", "bytes_read", "bytes_written", "seq_writes", "size_write_1k_10k"):
            assert log.posix[name] == counters[f"POSIX_{name.upper()}"].sum()
        assert log.posix["total_files"] == counters["id"].nunique()
        job = metadata["job"]
        assert (log.processes, log.job_id, log.run_seconds) == (job["nprocs"], job["jobid"], job["run_time"])
    assert [(log.user, log.application) for log in logs[::2]] == [("uid 69615", "vpicio_uni"), ("shane", "macsio")]


def test_the_built_in_profile_matches_the_readers_columns(tmp_path):
    """A built-in profile passes over columns that are absent, but a copy of it does not."""
    copy = write(tmp_path / "p.yaml", [profile.as_text(profile.load("darshan"), inferred=False)])
    data = datasets.from_files([*WITH_POSIX, LOGS / "sample-badost.darshan"])
    prepared = features.prepare(data, profile.load(str(copy)))
    assert len(prepared.features) + len(prepared.uninformative) == 50


def test_damaged_logs_are_skipped_with_a_reason_and_spoil_no_other(tmp_path):
    whole = (LOGS / "sample-badost.darshan").read_bytes()
    contents = {
        "a-cut": whole[: len(whole) // 2],
        "b-cut-in-header": whole[:40],
        "c-scrambled": whole[:400] + whole[400:][::-1],
        "d-records-zeroed": whole[:100_000] + bytes(200_000) + whole[300_000:],
        "e-empty": b"",
        "f-gzipped": gzip.compress(whole),
        "g-whole": whole,
        "h-copy": whole,
        "i-no-posix": (LOGS / "noposix.darshan").read_bytes(),
        "j-small": (LOGS / "ior_hdf5_example.darshan").read_bytes(),
    }
    for name, content in contents.items():
        (tmp_path / f"{name}.darshan").write_bytes(content)
    result = clustered(tmp_path)
    assert result["assignments"] == [None] * 6 + [0] + [None] * 3
    assert drops(result) == {
        "the file is a Darshan log that was cut short": [0, 1],
        "the file is a damaged Darshan log": [2, 3],
        "the file is not a Darshan log": [4],
        "the file is a gzipped Darshan log; unpack it": [5],
        "a copy of another log": [7],
        "no POSIX records": [8],
        "less than 100.0 MiB of IO, too little for a pattern": [9],
    }


def test_logs_and_tables_do_not_mix(tmp_path):
    with pytest.raises(DatapilotError, match="tables cannot be clustered with logs"):
        run(MACSIO, write(tmp_path / "t.csv", planted_lines()))


def test_import_takes_logs_as_jobs_without_their_command_lines(site):
    for path in (MACSIO, LOGS / "noposix.darshan"):
        shutil.copy(path, site.folder)
    site.write("cut.darshan", MACSIO.read_bytes()[:-50])
    first = site("import", ".", check=False)
    assert (first.returncode, "cut.darshan: is a Darshan log that was cut short" in first.stderr) == (1, True)
    again = json.loads(site("import", ".", "--format", "json", check=False).stdout)
    assert [row["change"] for row in again] == ["unchanged", "unchanged"]

    runs = site.runs()
    metadata, counters = reported(MACSIO)
    measured = runs.pop("shane-29959")
    assert (measured["jobs"], measured["work_seconds"]) == (1, metadata["job"]["run_time"])
    assert measured["written_bytes"] == counters["POSIX_BYTES_WRITTEN"].sum()
    assert [other["written_bytes"] for other in runs.values()] == [None]

    argument = max(metadata["exe"].split()[1:], key=len).encode()
    stored = b"".join(path.read_bytes() for path in site.data_dir.glob("ledger*"))
    assert b"macsio" in stored
    assert argument not in stored


def test_a_run_name_gathers_many_logs(site):
    (row,) = json.loads(site("import", *WITH_POSIX, "--run", "week", "--format", "json").stdout)
    assert (row["run"], row["jobs"]) == ("week", 3)


@needs_corpus
def test_every_log_of_the_corpus_is_read_with_its_listed_bytes():
    folder = CORPUS / "darshan"
    listed = dict(
        re.findall(r"^\| (logs/\S+) .* (no POSIX|[\d,]+(?= B in))", (folder / "SOURCES.md").read_text(), re.M)
    )
    assert {folder / name for name in listed} == set(folder.rglob("*.darshan"))
    for (name, size), log in zip(listed.items(), darshan_log.read_many([folder / n for n in listed]), strict=True):
        assert not isinstance(log, InputError)
        moved = f"{log.posix['bytes_read'] + log.posix['bytes_written']:,}" if log.posix else "no POSIX"
        assert moved == size, name
        assert min(log.posix.values(), default=0) >= 0, name
