"""datapilot.yaml, variables and flags."""

import pytest

from datapilot import settings
from datapilot.errors import InputError
from tests.importing.conftest import bench  # noqa: F401
from tests.importing.files import task, trace

CONFIG = "compute: Zürich east\nseries_budget: 10\nkeep_steps:\n  - STAR*\n  - SALMON\n"


@pytest.fixture
def here(bench):  # noqa: F811
    return bench


def test_flags_beat_variables_which_beat_the_file(here):
    here.write("datapilot.yaml", "pipeline: file\ncompute: file\nstorage: file\n")
    variables = {"DATAPILOT_COMPUTE": "variable", "DATAPILOT_STORAGE": "variable"}
    here("import", here.write("trace.txt", trace([task(1)])), "--storage", "flag", env=variables)
    assert [here.only_run()[name] for name in ("pipeline", "compute", "storage")] == ["file", "variable", "flag"]


def test_the_file_neither_filters_nor_relabels(here):
    here.load(trace([task(1)]), "--run", "mine", "--storage", "nfs")
    here.write("datapilot.yaml", "storage: s3\n")
    here("runs", "label", "mine", "--compute", "aws")
    assert here.only_run()["storage"] == "nfs"


def test_where_the_file_is_looked_for(here, monkeypatch):
    assert settings.read_config() == {}
    here.write("../config/datapilot/datapilot.yaml", "compute: home\n")
    assert settings.read_config() == {"compute": "home"}
    here.write("datapilot.yaml", "compute: here\n")
    assert settings.read_config() == {"compute": "here"}
    monkeypatch.setenv("DATAPILOT_CONFIG", str(here.write("site/other.yaml", "data_dir: ledger\n")))
    assert settings.read_config() == {"data_dir": str(here.folder / "site/ledger")}
    monkeypatch.setenv("DATAPILOT_CONFIG", "")
    assert settings.read_config() == {}


@pytest.mark.parametrize(
    "content",
    [
        CONFIG,
        CONFIG.encode("utf-8-sig"),
        CONFIG.replace("\n", "\r\n").encode("utf-16"),
        CONFIG.replace(" ", "\N{NO-BREAK SPACE}"),
        "---\n# Our site\n" + CONFIG.replace("series_budget: 10", "Series-Budget: '10'  # small\nstorage:"),
    ],
    ids=range(5),
)
def test_ordinary_spellings(here, content):
    here.write("datapilot.yaml", content)
    assert settings.read_config() == {"compute": "Zürich east", "series_budget": "10", "keep_steps": "STAR*,SALMON"}


def test_values_stay_as_typed(here):
    here.write("datapilot.yaml", "compute: no\nrun: 010\npipeline: 3.10\n")
    assert settings.read_config() == {"compute": "no", "run": "010", "pipeline": "3.10"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("run: a\nstorge: b\n", "line 2: unknown setting 'storge'"),
        ("run: a\nrun: b\n", "line 2: 'run' is already set on line 1"),
        ("run: a\ncompute: [a, b]\n", "line 2: compute takes a single value"),
        ("run: a\n\tcompute: b\n", "line 2: is not valid YAML"),
        ("run: a\ncompute: \x1b\n", "line 2: holds a control character"),
        ("run: a\ncompute: Zürich\n".encode("cp1252"), "line 2: is not UTF-8"),
        ("compute=aws\n", "line 1: the file must hold lines of the form"),
        ('run: "\\U99999999"\n', "out of range"),
        ("run: " + "[" * 1500, "nested too deeply"),
        ("#" * (2**20 + 1), "larger than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_by_line_and_cause(here, content, message):
    here.write("datapilot.yaml", content)
    with pytest.raises(InputError, match=rf"datapilot\.yaml.*{message}"):
        settings.read_config()
