import json
import os
import time
from unittest import mock

import pytest
from click.testing import CliRunner

from datapilot.cli import datapilot
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports


class Desk:
    """A ledger and a datapilot.yaml, with commands called in this process."""

    def __init__(self, site):
        self.site = site
        self.config = site.write("datapilot.yaml", "")

    def add(self, *runs):
        with Ledger(self.site.data_dir) as ledger, ledger.writing() as db:
            write_reports(db, [report for run in runs for report in run], time.time())

    def price(self, prices):
        self.config.write_text(f"prices: {prices}\n")

    def __call__(self, *arguments):
        return CliRunner().invoke(datapilot, list(map(str, arguments)), catch_exceptions=False)

    def compare(self, *flags):
        return json.loads(self("compare", "--format", "json", *flags).stdout)

    def by_storage(self, *flags):
        return {row["storage"]: row for row in self.compare(*flags)}


@pytest.fixture
def desk(site):
    made = Desk(site)
    with mock.patch.dict(os.environ, site.environment | {"DATAPILOT_CONFIG": str(made.config)}, clear=True):
        yield made
