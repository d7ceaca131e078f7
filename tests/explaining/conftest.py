import json

import pytest

from tests.comparing.conftest import desk

__all__ = ["desk"]


@pytest.fixture
def explained(desk):
    return lambda run: json.loads(desk("explain", run, "--format=json").stdout)
