import pytest

from tests.report import examples
from tests.support.browser import chromium
from tests.support.site import Site


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("study"))
    site.spool(examples.study())
    return site
