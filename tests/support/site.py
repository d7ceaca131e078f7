"""A Datapilot installation in a temporary folder, driven the way a user drives it."""

import json
import os
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from datapilot.wire import codec, spool
from tests.support.tools import DATAPILOT, PROJECT, SEARCH_PATH, free_port, running, tool, wait_for


class Samples(list):
    """A scrape, as prometheus_client parses it."""

    @classmethod
    def parse(cls, text):
        return cls(sample for family in text_string_to_metric_families(text) for sample in family.samples)

    def where(self, name, **labels):
        return Samples(s for s in self if s.name == name and labels.items() <= s.labels.items())

    def values(self, name, **labels):
        return [sample.value for sample in self.where(name, **labels)]

    def one(self, name, **labels):
        (value,) = self.values(name, **labels)
        return value


class Site:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.data_dir = folder / "data"
        self.spool_dir = self.data_dir / "spool"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("DATAPILOT_", "SLURM_"))} | {
            "DATAPILOT_DATA_DIR": str(self.data_dir),
            # Other tests' mounts are this user's too.
            "DATAPILOT_MOUNTS": str(folder),
            "DATAPILOT_NODE_DIR": str(folder / "node"),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "PATH": SEARCH_PATH,
            "TZ": "UTC",
        }

    def __call__(self, *arguments, check=True, env=None, **options):
        """Run `datapilot` with these arguments."""
        options = {"cwd": self.folder, "capture_output": True, "text": True, "timeout": 200} | options
        command = [DATAPILOT, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment | (env or {}), check=False, **options)
        assert "Traceback" not in str(result.stderr), result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result

    def start(self, *arguments, env=None, **options):
        command = [DATAPILOT, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment | (env or {}), cwd=self.folder, **options)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def spool(self, reports):
        """Leave records as a node would."""
        return spool.write_file(str(self.spool_dir), codec.encode(reports))

    def runs(self):
        return {row["run"]: row for row in json.loads(self("runs", "list", "--format", "json").stdout)}

    def show(self, run):
        return json.loads(self("runs", "show", run, "--format", "json").stdout)

    def metrics(self, *flags):
        return Samples.parse(self("metrics", *flags).stdout)

    @contextmanager
    def serving(self, *flags, port=None, env=None):
        """The real exporter."""
        address = f"127.0.0.1:{port or free_port()}"
        command = [DATAPILOT, "serve", "--web.listen-address", address, *flags]
        with running(
            command, self.folder / "serve.log", env=self.environment | (env or {}), cwd=self.folder
        ) as process:
            wait_for(lambda: requests.get(f"http://{address}/-/ready", timeout=10).ok, "the exporter")
            yield Exporter(address, process)


class Exporter(NamedTuple):
    address: str
    process: subprocess.Popen

    @property
    def url(self):
        return f"http://{self.address}"

    def scrape(self):
        return Samples.parse(requests.get(f"{self.url}/metrics", timeout=60).text)


class Prometheus(NamedTuple):
    url: str
    process: subprocess.Popen

    def query(self, expression, **parameters):
        """An instant query, as (labels, value) pairs."""
        answer = requests.post(f"{self.url}/api/v1/query", {"query": expression, **parameters}, timeout=60).json()
        assert answer["status"] == "success", answer
        return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]


@contextmanager
def prometheus(folder, *exporters, adjust=None, flags=()):
    """A real Prometheus on the shipped configuration, with short intervals. `adjust` may edit that first."""
    shipped = PROJECT / "prometheus"
    config = yaml.safe_load((shipped / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    config["rule_files"] = [str(shipped / pattern) for pattern in config.get("rule_files", [])]
    config.pop("alerting", None)
    (scrape,) = config["scrape_configs"] = [job for job in config["scrape_configs"] if job["job_name"] == "datapilot"]
    scrape["static_configs"] = [{"targets": [exporter.address for exporter in exporters]}]
    for setting in ("scrape_interval", "scrape_timeout"):
        scrape.pop(setting, None)
    if adjust:
        adjust(config)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        tool("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address={address}",
        *flags,
    ]
    with running(command, folder / "prometheus.log") as process:
        server = Prometheus(f"http://{address}", process)
        wait_for(lambda: requests.get(f"{server.url}/-/ready", timeout=10).ok, "Prometheus")
        wait_for(lambda: all(server.query(f'up{{instance="{e.address}"}} == 1') for e in exporters), "a scrape")
        yield server
