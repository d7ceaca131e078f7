"""What `--mount` adds to a job that writes one small file, beside Rclone used by hand."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.rclone import use_release, webdav
from tests.support.site import Site

REPEATS = 7
WRITE = "echo x > mnt/$$"
BY_HAND = f"""
rclone mount store: mnt --vfs-cache-mode writes --vfs-write-back 0 &
until mountpoint -q mnt; do sleep 0.01; done
{WRITE}
until [ -s remote/$$ ]; do sleep 0.01; done
fusermount3 -u mnt; wait
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        use_release(site, "rclone-current")
        (site.folder / "mnt").mkdir()
        job, mounted = f"datapilot job --run r -- sh -c '{WRITE}'", f"DATAPILOT_MOUNT=store:={folder}/mnt"

        def seconds(script: str) -> float:
            began = time.monotonic()
            subprocess.run(["sh", "-ec", script], env=site.environment, cwd=folder, check=True)
            return time.monotonic() - began

        with webdav(site) as remote:
            times: dict[str, list[float]] = {}
            for _ in range(REPEATS):
                times.setdefault("Rclone by hand", []).append(seconds(BY_HAND))
                times.setdefault("a Slurm job's own mount", []).append(seconds(f"SLURM_JOB_ID=1 {mounted} {job}"))
                site("rclone", "mount", "store:", "mnt")
                times.setdefault("joining the run's mount", []).append(seconds(f"{mounted} {job}"))
                site("rclone", "unmount", "mnt")
            print(f"{len(os.listdir(remote.folder))} of {3 * REPEATS} files reached the remote")
    for name, found in times.items():
        print(f"{name}: {statistics.median(found):.2f} s")


if __name__ == "__main__":
    main()
