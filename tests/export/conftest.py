import os

import pytest

from tests.export.ledgers import Desk, fill


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("DATAPILOT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty(tmp_path):
    return Desk(tmp_path / "empty")


@pytest.fixture
def home(tmp_path, _own_folder):
    """A ledger with runs of every kind."""
    return fill(Desk(tmp_path / "home"))
