import pytest

from datapilot.store.ledger import Ledger
from tests.identity.sources import Clerk
from tests.importing.conftest import bench  # noqa: F401


@pytest.fixture
def clerk(bench):  # noqa: F811
    with Ledger(bench.folder / "data") as ledger, ledger.writing():
        yield Clerk(ledger)
