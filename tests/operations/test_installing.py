"""Installed the way users install it, and run far from the checkout."""

import re
import shutil
import subprocess
import sys
import venv

import pytest
import requests

from tests.operations.support import programs, up
from tests.support.site import Samples
from tests.support.tools import PROJECT, tool

pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Holds only what the distribution itself asks for. The two ways share it, to fetch that once."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return folder


def as_wheel(folder):
    """Built from only what .dockerignore lets into the image."""
    folder.mkdir()
    for name in re.findall(r"^!(.*)", (PROJECT / ".dockerignore").read_text(), re.MULTILINE):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (PROJECT / name).is_dir() else shutil.copy)(PROJECT / name, folder / name)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, folder)
    return next(folder.glob("*.whl"))


def as_repository(folder):
    """A commit of the working tree, so that what is tested is what would be committed."""
    listed = run(tool("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT)
    for name in listed.split("\0"):
        if (PROJECT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), ("commit", "--no-verify", "--message", "Snapshot")):
        run(*git, *step)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [as_wheel, as_repository])
def test_demo_up_and_report_work_once_installed(site, tmp_path, environment, source):
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    run(*pip, "uninstall", "--yes", "datapilot-exporter")
    run(*pip, "install", "--no-compile", source(tmp_path / "source"))
    shutil.rmtree(tmp_path / "source")
    datapilot = environment / "bin/datapilot"
    # Without Rclone, as in the image.
    env = {"PATH": f"{programs(site.folder / 'bin', 'prometheus')}:/usr/bin:/bin"}
    outside = {"cwd": site.folder, "env": site.environment | env}

    for wrapper in ("job", "run"):
        command = (wrapper, "--data-dir", tmp_path / wrapper, "--", "printenv", "PYTHONHOME")
        assert run("env", "PYTHONHOME=/elsewhere", datapilot, *command, **outside) == "/elsewhere\n"
        assert list((tmp_path / wrapper / "spool").iterdir())

    run(datapilot, "demo", "--quick", "--exit", "--data-dir", site.data_dir, **outside)
    with up(site, command=(datapilot, "up"), env=env) as stack:
        run(datapilot, "report", "-o", "report.html", **outside)
        run(datapilot, "provision", "out", **outside)
        samples = Samples.parse(requests.get(f"{stack.urls['Datapilot']}/metrics").text)
        runs = [sample.labels["run"] for sample in samples.where("datapilot_run_info")]
        assert len(runs) >= 2
        assert "DatapilotJobFailed" in requests.get(f"{stack.urls['Prometheus']}/api/v1/rules").text
        assert "DatapilotJobFailed" in requests.get(f"{stack.urls['Datapilot']}/runbook").text
    assert all(name in (site.folder / "report.html").read_text() for name in runs)
    for folder in ("grafana/dashboards", "grafana/provisioning", "prometheus/rules"):
        assert files_in(site.folder / "out" / folder) == files_in(PROJECT / folder) != set()


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
