"""Export and import of one ledger, beside the import of the traces that filled it."""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.traces import trace
from tests.support.tools import DATAPILOT

RUNS, JOBS = 20, 500


def measure(title: str, folder: Path, ledger: str, *arguments: str) -> None:
    command = [DATAPILOT, *arguments, "--data-dir", ledger]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    print(f"{title:<34}{usage.ru_utime + usage.ru_stime:6.1f} s of CPU {usage.ru_maxrss / 1024:6.0f} MiB", flush=True)


def main() -> None:
    print(f"{RUNS} runs of {JOBS} jobs")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(RUNS):
            (folder / f"traces/r{number}").mkdir(parents=True)
            (folder / f"traces/r{number}/trace.txt").write_text(trace(number, JOBS))
        measure("baseline: import the traces", folder, "first", "import", "traces")
        for level in ("job", "run"):
            measure(f"export the {level} table", folder, "first", "export", "--level", level, "-o", f"{level}.csv")
            measure("  import it into a new ledger", folder, level, "import", f"{level}.csv")
            measure("  import it into its own", folder, "first", "import", f"{level}.csv")
        measure("export one run as a crate", folder, "first", "export", "--run=r0", "--format=rocrate", "-o", "crate")
        measure("  import it into a new ledger", folder, "last", "import", "crate")


if __name__ == "__main__":
    main()
