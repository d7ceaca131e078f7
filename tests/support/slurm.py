"""A real one-node Slurm cluster, with accounting, in namespaces of its own.

    with slurm_cluster() as cluster:
        job = cluster.submit("sleep 1", "--job-name=nap", env=site.environment, cwd=site.folder)
        cluster.wait(job)

slurmdbd listens on every address whatever it is told, hence the network namespace. The PID
namespace ends every daemon and job with the cluster. Files are shared with the test.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.tools import PROJECT, SEARCH_PATH, require, wait_for

SLURM_TOOLS = PROJECT / ".tools/slurm"
ORDINARY_USER = "nobody"
SACCT_FIELDS = (
    "JobID,JobIDRaw,Cluster,JobName,State,Comment,ExitCode,Submit,Start,End,ElapsedRaw,NodeList,"
    "AllocTRES,TotalCPU,TRESUsageInTot,TRESUsageOutTot,ConsumedEnergyRaw,WorkDir"
)

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=256
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
KillWait=2
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.socket
AccountingStoreFlags=job_comment
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=128 RealMemory=64000
PartitionName=main Nodes=n1 Default=YES
"""
SLURMDBD_CONF = """
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
START = """
set -e
# The checkout may be closed to the ordinary user.
mount --bind "$1" tools
ip link set lo up
# With 127.0.0.1 alone, Slurm's address look-ups all fail.
ip address add 127.0.0.2/8 dev lo
listening() { until grep -qi ":$(printf %04x "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do sleep 0.05; done; }
munged -F -f --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" --pid-file="$PWD/munge.pid" \\
    --seed-file="$PWD/munge.seed" &
mariadbd --no-defaults --user=root --basedir="$PWD/tools/debian/usr" --datadir="$PWD/database" \\
    --socket="$PWD/database.socket" --bind-address=127.0.0.1 --skip-grant-tables --innodb-log-file-size=8M \\
    --innodb-flush-log-at-trx-commit=0 --innodb-file-per-table=0 --debug-no-sync &
listening 3306
slurmdbd -D &
listening 6819
slurmctld -D &
listening 6817
slurmd -D -N n1 -d "$PWD/tools/bin/slurmstepd" &
wait
"""


class Cluster:
    def __init__(self, folder, init_pid):
        self.folder = folder
        self._init_pid = init_pid

    def command(self, *arguments, cwd=None, user=None):
        """The command line that runs a program on the cluster's node."""
        become = ("setpriv", f"--reuid={user}", "--regid=nogroup", "--clear-groups") if user else ()
        enter = ("nsenter", f"--target={self._init_pid}", "--net", "--pid", "--mount")
        return [*enter, *become, "env", f"--chdir={cwd or self.folder / 'work'}", *map(str, arguments)]

    def environment(self, env=None):
        return _environment(self.folder, env)

    def run(self, *arguments, env=None, cwd=None, user=None, check=True, timeout=200):
        """Run a program on the node, and return what it printed. `env` is the whole environment."""
        command = self.command(*arguments, cwd=cwd, user=user)
        result = subprocess.run(
            command, env=self.environment(env), capture_output=True, text=True, timeout=timeout, check=False
        )
        assert not check or result.returncode == 0, result.stderr
        return result.stdout

    @contextmanager
    def running(self, *arguments, env=None, cwd=None, user=None, stderr=None):
        """A program in the background on the node, as a psutil.Process. It gets SIGTERM on the way out."""
        command = self.command(*arguments, cwd=cwd, user=user)
        with subprocess.Popen(command, env=self.environment(env), stdin=subprocess.DEVNULL, stderr=stderr) as entering:
            # nsenter forks, and passes no signal on.
            (program,) = wait_for(psutil.Process(entering.pid).children, "the program")
            try:
                yield program
            finally:
                with suppress(psutil.NoSuchProcess):
                    program.terminate()

    def submit(self, script, *flags, **options):
        """Submit shell text with `sbatch`, and return the job's id. The job inherits `env` and `cwd`."""
        return self.run("sbatch", "--parsable", *flags, "--wrap", script, **options).strip()

    def states(self, *jobs):
        """The controller's view. An array has one state for each task."""
        return self.run("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={','.join(jobs)}").split()

    def wait(self, *jobs):
        """Until the jobs have ended, and accounting knows it."""
        listed = f"--jobs={','.join(jobs)}"
        open_states = {"PENDING", "RUNNING", "COMPLETING", "REQUEUED"}

        def have_ended():
            if not open_states.isdisjoint(self.states(*jobs)):
                return False
            recorded = self.run("sacct", "--noheader", "--parsable2", "--format=State", listed).split()
            return recorded and open_states.isdisjoint(recorded)

        wait_for(have_ended, f"the end of jobs {jobs}", seconds=150)

    def sacct(self, *jobs):
        """The listing that docs/guides/slurm.md recommends."""
        flags = ("--parsable2", "--duplicates", "--noconvert", f"--format={SACCT_FIELDS}", f"--jobs={','.join(jobs)}")
        return self.run("env", "SLURM_TIME_FORMAT=%s", "sacct", *flags)


def _environment(folder, env):
    env = env or {"PATH": SEARCH_PATH, "TZ": "UTC"}
    return env | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{folder / 'tools/bin'}{os.pathsep}{env['PATH']}"}


def _prepare(folder):
    folder.chmod(0o755)
    for name in ("tools", "state", "spool", "database", "work"):
        (folder / name).mkdir()
    (folder / "work").chmod(0o1777)
    plugins = next(SLURM_TOOLS.glob("debian/usr/lib/*/slurm-wlm")).relative_to(SLURM_TOOLS)
    facts = {"folder": folder, "host": socket.gethostname().partition(".")[0], "plugins": folder / "tools" / plugins}
    (folder / "slurm.conf").write_text(SLURM_CONF.format(**facts))
    for name, content in (("slurmdbd.conf", SLURMDBD_CONF.format(**facts).encode()), ("munge.key", os.urandom(128))):
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o600)


@contextmanager
def slurm_cluster():
    """Takes a few seconds to start, so share it through a fixture of module scope or wider."""
    require((SLURM_TOOLS / "bin").is_dir(), "Slurm; `make test-tools` fetches it")
    require(os.geteuid() == 0, "root, to start a Slurm cluster")
    # Not pytest's folder: the ordinary user must get in, and a socket's path must be short.
    folder = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
    _prepare(folder)
    isolated = ("setpriv", "--pdeathsig=KILL", "unshare", "--net", "--pid", "--mount-proc", "--kill-child")
    with open(folder / "cluster.log", "wb") as log:
        process = subprocess.Popen(
            [*isolated, "sh", "-c", START, "start", SLURM_TOOLS],
            env=_environment(folder, None),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        try:
            wait_for((folder / "slurmd.pid").exists, "slurmd")
            cluster = Cluster(folder, int(children.read_text()))
            wait_for(lambda: cluster.run("sinfo", "--noheader", "--format=%T").strip() == "idle", "the node")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{(folder / 'cluster.log').read_text()[-5000:]}") from None
        yield cluster
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)
