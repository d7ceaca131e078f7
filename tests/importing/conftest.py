import os

import pytest

from tests.importing.files import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """The commands in-process, away from the developer's own settings."""
    for name in [name for name in os.environ if name.startswith("DATAPILOT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    return Bench(tmp_path / "study")
