"""Fetch Slurm, munge and MariaDB for the tests' one-node cluster, into .tools/slurm/.

Usage: python3 scripts/slurm_tools.py

Debian's packages are unpacked, never installed, so no service starts. The launchers stay out of
.tools/bin, where they would hide a real cluster's `sbatch` and `squeue`.
"""

import os
import shutil
import subprocess
import sys

from tools import TOOLS, apt_get, say

ROOT = TOOLS / "slurm"
PACKAGES = (
    *("slurmctld", "slurmd", "slurmdbd", "slurm-client", "slurm-wlm-basic-plugins", "slurm-wlm-mysql-plugin"),
    *("munge", "mariadb-server-core", "iproute2"),
)
PROGRAMS = (
    *("slurmctld", "slurmd", "slurmstepd", "slurmdbd", "munged", "mariadbd", "ip"),
    *("sacct", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sstat"),
)
# Paths are relative, so that the tests can show the folder to another user under another name.
LAUNCHER = """#!/bin/sh
root=${{0%/*}}/../debian
LD_LIBRARY_PATH={libraries} exec "$root/{program}" "$@"
"""


def unpack() -> None:
    say(f"unpacking Slurm, munge and MariaDB under {ROOT}")
    shutil.rmtree(ROOT, ignore_errors=True)
    downloads, unpacked, launchers = ROOT / "downloads", ROOT / "debian", ROOT / "launchers"
    (downloads / "partial").mkdir(parents=True)
    apt_get("install", "--download-only", "--reinstall", "--no-install-recommends", "--yes", *PACKAGES, cwd=downloads)
    for archive in downloads.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, unpacked], check=True)
    shutil.rmtree(downloads)

    folders = [*unpacked.glob("**/lib/*-linux-gnu"), *unpacked.glob("usr/lib/*-linux-gnu/slurm-wlm")]
    libraries = ":".join(f'"$root/{folder.relative_to(unpacked)}"' for folder in folders)
    launchers.mkdir()
    # The daemons go by their own name, and crash under the one that Debian packs them with.
    for daemon in list(unpacked.glob("usr/sbin/*-wlm")):
        daemon.rename(daemon.with_name(daemon.name.removesuffix("-wlm")))
    for name in PROGRAMS:
        places = (f"{folder}/{name}" for folder in ("usr/bin", "usr/sbin", "bin"))
        if (program := next((place for place in places if (unpacked / place).is_file()), None)) is None:
            raise FileNotFoundError(f"the packages hold no {name}")
        (launchers / name).write_text(LAUNCHER.format(libraries=libraries, program=program))
        (launchers / name).chmod(0o755)
    launchers.rename(ROOT / "bin")


def main() -> int:
    try:
        if not (ROOT / "bin").is_dir():
            unpack()
    except (OSError, subprocess.CalledProcessError) as error:
        say(f"could not fetch Slurm: {error}")
        if os.environ.get("CI"):
            return 1
        say("carrying on without it; the tests that need a cluster will be skipped")
    return 0


if __name__ == "__main__":
    sys.exit(main())
