import pytest
from hypothesis import HealthCheck, settings

from tests.support.site import Site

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


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")
