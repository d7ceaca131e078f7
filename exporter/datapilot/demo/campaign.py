"""Run the toy pipeline in every setting, each time under `datapilot run`."""

import contextlib
import gzip
import itertools
import os
import random
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import DatapilotError

PIPELINE = Path(__file__).with_name("pipeline.sh")
DATAPILOT = (sys.executable, "-P", "-m", "datapilot")
LOCAL, MOUNTED = "local-disk", "rclone-webdav"
GENES, GENE_LENGTH, READS, READ_LENGTH = 60, 1000, 30_000, 100
SERVER_START_SECONDS = 20


class Setting(NamedTuple):
    """One run of the demo."""

    repeat: int
    samples: int
    slots: int
    storage: str

    @property
    def compute(self) -> str:
        return "one-job-at-a-time" if self.slots == 1 else "two-jobs-at-a-time"

    @property
    def name(self) -> str:
        return f"{self.storage}-{self.slots}x-{self.samples}s-{self.repeat}"


def settings(storages: list[str], *, quick: bool) -> list[Setting]:
    """Repeats come outermost, so that a busy minute on the machine does not fall on one combination."""
    grid = ((1, 2), (2,), (2,)) if quick else ((1, 2, 3), (2, 4), (1, 2))
    return [Setting._make(values) for values in itertools.product(*grid, storages)]


def write_inputs(folder: Path, samples: int) -> None:
    chance = random.Random(1)
    genes = ["".join(chance.choices("ACGT", k=GENE_LENGTH)) for _ in range(GENES)]
    folder.mkdir(parents=True)
    (folder / "genome.txt").write_text("\n".join(genes) + "\n")
    for sample in range(1, samples + 1):
        starts = chance.choices(range(GENE_LENGTH - READ_LENGTH), k=READS)
        reads = "".join(f"{chance.choice(genes)[start : start + READ_LENGTH]}\n" for start in starts)
        (folder / f"sample{sample}.txt.gz").write_bytes(gzip.compress(reads.encode(), compresslevel=1))


class Campaign:
    """Holds the demo's files in `scratch`, and records in `data_dir`."""

    def __init__(self, data_dir: Path, scratch: Path) -> None:
        self._scratch = scratch
        # The user's own labels, server and Slurm job are not the demo's.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DATAPILOT_", "SLURM_", "RCLONE_"))}
        self._environment = inherited | {
            "DATAPILOT_CONFIG": "",
            "DATAPILOT_DATA_DIR": str(data_dir),
            "DATAPILOT_CACHE_DIR": str(scratch / "cache"),
            "DATAPILOT_NODE_DIR": str(scratch / "node"),
            "DATAPILOT_MOUNTS": str(scratch / "mount"),
            "PYTHON": sys.executable,
        }

    @contextlib.contextmanager
    def remote_storage(self) -> Iterator[str | None]:
        """Serve the scratch folder over WebDAV on loopback. Yields why that cannot be mounted, or None."""
        if (rclone := shutil.which("rclone")) is None:
            yield "rclone is not on PATH"
            return
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            yield "FUSE is not available to this user"
            return
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        password = secrets.token_hex(16)
        obscured = subprocess.run([rclone, "obscure", "-"], input=password, text=True, capture_output=True, check=False)
        remote = {"TYPE": "webdav", "URL": f"http://127.0.0.1:{port}", "USER": "demo", "PASS": obscured.stdout.strip()}
        self._environment |= {f"RCLONE_CONFIG_DEMO_{key}": value for key, value in remote.items()}
        self._environment |= {"RCLONE_CONFIG": os.devnull, "no_proxy": "127.0.0.1"}
        (self._scratch / "runs/probe").mkdir(parents=True)
        server = subprocess.Popen(
            # With no cache time at all, a current Rclone spins and stops answering.
            [rclone, "serve", "webdav", self._scratch / "runs", f"--addr=127.0.0.1:{port}", "--dir-cache-time=10ms"],
            env=self._environment | {"RCLONE_USER": "demo", "RCLONE_PASS": password},
            stderr=subprocess.DEVNULL,
            # Ctrl-C must not take the server from a mount that still has uploads to finish.
            process_group=0,
        )
        try:
            yield self._why_mounting_fails(port)
        finally:
            server.terminate()
            server.wait()

    def _why_mounting_fails(self, port: int) -> str | None:
        deadline = time.monotonic() + SERVER_START_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        mount_point = str(self._scratch / "mount")
        for arguments in (("mount", "demo:probe", mount_point), ("unmount", mount_point)):
            if (attempt := self._datapilot("rclone", *arguments)).returncode:
                return attempt.stderr.strip().removeprefix("datapilot: ")
        return None

    def _datapilot(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*DATAPILOT, *arguments],
            env=self._environment | variables,
            cwd=self._scratch,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, setting: Setting, *, with_a_failure: bool) -> None:
        inputs, stored = self._scratch / f"inputs-{setting.samples}", self._scratch / "runs" / setting.name
        if not inputs.exists():
            write_inputs(inputs, setting.samples)
        shutil.copytree(inputs, stored / "inputs")
        root = self._scratch / "mount" if setting.storage == MOUNTED else stored
        labels = {"run": setting.name, "pipeline": "toy-rnaseq", "compute": setting.compute}
        labels |= {"storage": setting.storage, "samples": str(setting.samples)}
        paths = {"inputs": root / "inputs", "intermediates": root / "work", "outputs": root / "outputs"}
        result = self._datapilot(
            *("run", *(f"--{flag}={value}" for flag, value in (labels | paths).items()), "--"),
            *("sh", str(PIPELINE), str(root), str(setting.samples), str(setting.slots)),
            REMOTE=f"demo:{setting.name}" if setting.storage == MOUNTED else "",
            SHORT_OF_SPACE="sample2" if with_a_failure else "",
        )
        if result.returncode:
            raise DatapilotError(f"the demo's run {setting.name} failed:\n{result.stderr}")
        shutil.rmtree(stored)
