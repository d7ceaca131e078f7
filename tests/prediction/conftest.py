import pytest

from tests.importing.files import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
