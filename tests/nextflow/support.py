"""Real Nextflow, and what it and the ledger say of a run."""

import csv
import json
import os
import subprocess
from pathlib import Path

from tests.support.site import Site
from tests.support.tools import tool

RAW_TRACE = """
trace.raw = true
trace.fields = 'hash,native_id,name,status,exit,attempt,cpus,memory,submit,start,complete,realtime,%cpu,' +
    'peak_rss,peak_vmem,rss,vmem,rchar,wchar,read_bytes,write_bytes,syscr,syscw,vol_ctxt,inv_ctxt'
"""
COLUMNS = {
    "rchar": "read_bytes",
    "wchar": "written_bytes",
    "read_bytes": "disk_read_bytes",
    "write_bytes": "disk_written_bytes",
    "syscr": "read_syscalls",
    "syscw": "write_syscalls",
    "peak_rss": "peak_resident_memory_bytes",
    "peak_vmem": "peak_virtual_memory_bytes",
    "rss": "resident_memory_bytes",
    "vmem": "virtual_memory_bytes",
    "vol_ctxt": "voluntary_context_switches",
    "inv_ctxt": "involuntary_context_switches",
}


def nextflow_site(folder, release="nextflow"):
    """A site whose `nextflow` is that release, and starts as quickly as a JVM can."""
    site = Site(folder)
    (folder / "tools").mkdir()
    (folder / "tools/nextflow").symlink_to(tool(release))
    site.environment |= {
        "PATH": f"{folder / 'tools'}{os.pathsep}{site.environment['PATH']}",
        "NXF_HOME": str(folder / "nextflow-home"),
        "NXF_OFFLINE": "true",
        "NXF_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "NXF_ANSI_LOG": "false",
    }
    return site


def bare(site, *arguments):
    """Nextflow without Datapilot."""
    command = [site.folder / "tools/nextflow", *arguments]
    result = subprocess.run(command, env=site.environment, cwd=site.folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def jobs_of(site, run):
    return json.loads(site("export", "--level=job", f"--run={run}", "--format=json").stdout)


def by_attempt(jobs):
    found = {(job["job"], job["attempt"]): job for job in jobs}
    assert len(found) == len(jobs)
    return found


def rows_of(trace):
    return list(csv.DictReader(Path(trace).read_text().splitlines(), delimiter="\t"))


def container(folder, without=()):
    """Settings that run every task in Apptainer. The image is a folder that borrows the host's programs."""
    tool("apptainer")
    for name in ("usr", "etc", "tmp", "var/tmp", "proc", "sys", "dev", "programs"):
        (folder / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (folder / name).symlink_to(f"usr/{name}")
    for program in Path("/usr/bin").iterdir():
        if program.name not in without:
            (folder / "programs" / program.name).symlink_to(program)
    tools = Path(tool("bwa")).resolve().parents[1]
    options = f"--userns -B /usr -B /etc/alternatives -B {tools} --env PATH=/programs:{tools}/bin"
    return f"""
        process.container = '{folder}'
        apptainer {{ enabled = true; autoMounts = true; runOptions = '{options}' }}
    """
