import compileall

import pytest
from hypothesis import HealthCheck, settings

from tests.support.site import Site
from tests.support.tools import PROJECT

# Seeded and quick: a property test gives the same verdict on every machine.
settings.register_profile(
    "datapilot",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("datapilot")


def pytest_sessionstart(session):
    # Tests start the command hundreds of times, and PYTHONDONTWRITEBYTECODE would have each compile it anew.
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(PROJECT / "exporter", quiet=1)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")
