"""Whatever a command inherits, it does the same bare, under `job` and under `run`."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.tools import DATAPILOT, PROJECT, require

wrappers = pytest.mark.parametrize("wrapper", ["job", "run"])
LOOK = ["bash", "-c", "ls /proc/$$/fd; ulimit -a; umask; grep -E 'Sig(Blk|Ign)' /proc/self/status; exit 3"]
UNUSED_UID = 54321


def compare(site, wrapper, command, *, before=(), env=None, **options):
    """Returns the wrapped run, once its output and exit status are seen to be the bare one's."""
    options |= {"env": site.environment | (env or {}), "cwd": site.folder, "capture_output": True, "check": False}
    bare = subprocess.run([*before, *command], **options)  # noqa: PLW1510
    wrapped = subprocess.run([*before, DATAPILOT, wrapper, "--run", "r", "--", *command], **options)  # noqa: PLW1510
    assert bare.stdout
    assert (wrapped.returncode, lines(wrapped, wrapper)) == (bare.returncode, lines(bare, wrapper)), wrapped.stderr
    assert all(line.startswith(b"datapilot: ") for line in wrapped.stderr.removeprefix(bare.stderr).splitlines())
    return wrapped


def lines(result, wrapper):
    # A run tells its jobs about itself.
    return [line for line in result.stdout.splitlines() if wrapper == "job" or not line.startswith(b"DATAPILOT_")]


def after(script):
    return ["bash", "-c", f'{script}; exec "$@"', "bash"]


@wrappers
def test_variables_meant_for_other_programs_arrive_and_change_nothing(site, wrapper):
    for name in ("select.py", "sitecustomize.py", "yaml.py", "click/__init__.py", "datapilot/__init__.py"):
        site.write(f"theirs/{name}", "import os; os._exit(9)")
    site.write("datapilot.yaml", "compute: from-the-file")
    for_python = {"HOME": "/elsewhere", "PATH": str(site.folder / "theirs"), "IOENCODING": "none", "MALLOC": "none"}
    for_python |= {"VERBOSE": "1", "INSPECT": "1", "PLATLIBDIR": "none", "EXECUTABLE": "/elsewhere/python"}
    for_a_shell = {"BASH_ENV": str(site.write("rc", "exit 8")), "SHELLOPTS": "errexit:xtrace", "IFS": "a", "PS1": "$"}
    for_a_shell |= {"PWD": "/stale", "OLDPWD": "/gone", "SHLVL": "x", "_entry": "mine", "count": "7"}
    for_a_shell["BASH_FUNC_read%%"] = "() { :; }"
    awkward = {"a.b-c": "1", "LINES": "a\n\nb\n", "RAW": "\udcc3", "LC_ALL": "C.UTF-8", "LARGE": "x" * 100_000}
    variables = {f"PYTHON{name}": value for name, value in for_python.items()} | for_a_shell | awkward
    compare(site, wrapper, ["env"], env=variables, before=["env", "=nameless"])
    assert (site.runs()["r"]["status"], site.runs()["r"]["compute"]) == ("succeeded", "from-the-file")


@wrappers
def test_an_environment_that_nearly_fills_what_the_kernel_allows(site, wrapper):
    # A quarter of the stack limit is allowed, which here is 512 KiB.
    variables = {f"LARGE{number}": "x" * 100_000 for number in range(4)}
    command = ["sh", "-c", 'ulimit -s 2048; exec "$@"', "sh", DATAPILOT, wrapper, "--", "printenv", "LARGE3"]
    assert subprocess.check_output(command, env=site.environment | variables) == b"x" * 100_000 + b"\n"


@wrappers
def test_an_exported_function_can_be_called(site, wrapper):
    before = after('module() { echo "loaded $2"; }; export -f module')
    assert compare(site, wrapper, ["bash", "-c", "module load bwa"], before=before).stdout == b"loaded bwa\n"


@wrappers
@pytest.mark.parametrize(
    "script",
    [
        "exec 200</dev/null; ulimit -Sn 100",
        "trap '' PIPE XFSZ INT QUIT; umask 077",
        "exec <&- 2>&-",
        "ulimit -v 1000000 -u 200 -s 512",
    ],
)
def test_it_is_measured_in_odd_surroundings(site, wrapper, script):
    compare(site, wrapper, LOOK, before=after(script))
    assert site.runs()["r"]["status"] == "failed"


@wrappers
def test_ignoring_children_is_inherited(site, wrapper):
    command = ["grep", "SigIgn", "/proc/self/status"]
    compare(site, wrapper, command, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))


@wrappers
@pytest.mark.parametrize("limit", ["-n 6", "-n 8", "-n 11", "-f 0", "-d 12000", "-u 5"])
def test_it_runs_where_a_limit_leaves_no_room_to_measure(site, wrapper, limit):
    compare(site, wrapper, ["cat", "/proc/self/limits"], before=after(f"ulimit {limit}"))


@wrappers
def test_it_runs_under_any_memory_limit_that_python_starts_under(site, wrapper):
    status = subprocess.check_output([sys.executable, "-c", "print(open('/proc/self/status').read())"], text=True)
    needed = int(status.partition("VmPeak:")[2].split()[0])
    for spare in (300, 2000, 8000, 26_000, 60_000, 140_000):
        result = compare(site, wrapper, ["sh", "-c", "echo hi; exit 3"], before=after(f"ulimit -v {needed + spare}"))
        assert spare > 8000 or b"`ulimit -v` leaves too little memory" in result.stderr
    assert site.runs()


def test_a_setup_still_runs_first_where_nothing_is_measured(site):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (12 * 2**20, 12 * 2**20))

    result = site("job", "--setup", "echo first", "--", "echo", "second", preexec_fn=limit)
    assert (result.stdout, "unmeasured" in result.stderr) == ("first\nsecond\n", True)
    result = site("job", "--setup", "exit 4", "--", "echo", "never", preexec_fn=limit, check=False)
    assert (result.returncode, result.stdout) == (4, "")


@pytest.fixture
def as_stranger():
    """Runs a script as a user with no account, no home and no other processes. Root has no process limit."""
    require(os.geteuid() == 0 and os.path.exists("/usr/bin/python3"), "root, and the system's python3")
    with tempfile.TemporaryDirectory() as name:
        prefix = Path(name)
        prefix.chmod(0o755)
        shutil.copytree(PROJECT / "exporter/datapilot", prefix / "packages/datapilot")
        shutil.copytree(PROJECT / "exporter/bin", prefix / "bin")
        second = prefix / "bin/datapilot-python"
        second.write_text(second.read_text().replace("#!python", "#!/usr/bin/python3", 1))
        (prefix / "work").mkdir()
        (prefix / "work").chmod(0o777)
        # As an environment module would offer it.
        environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PYTHONPATH": f"{prefix}/packages"}
        user = {"user": UNUSED_UID, "group": UNUSED_UID, "extra_groups": []}
        options = {"env": environment, "cwd": prefix / "work", "capture_output": True, "text": True, **user}
        yield lambda script: subprocess.run(["bash", "-c", script], check=False, **options)


@wrappers
@pytest.mark.parametrize("processes", [1, 2, 5])
def test_a_job_keeps_every_process_that_its_limit_allows(as_stranger, wrapper, processes):
    others = "sleep 0.2 & " * (processes - 1)
    result = as_stranger(f"ulimit -u {processes}; exec datapilot {wrapper} -- sh -c '{others} wait; echo done'")
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert f"`ulimit -u` is {processes}" in result.stderr


@pytest.mark.parametrize("free", [0, 1])
def test_a_job_runs_where_the_users_other_processes_leave_no_room(as_stranger, free):
    script = f"""
        mkfifo gate; for _ in $(seq {18 - free}); do cat gate & done
        (ulimit -u 20; exec datapilot job --data-dir data -- cat /proc/thread-self/children); echo "status $?"
        kill $(jobs -p); wait
    """
    result = as_stranger(script)
    assert (result.stdout, "running the command unmeasured" in result.stderr) == ("status 0\n", True)


@pytest.mark.parametrize("home", ["", "HOME='~'", "HOME=. XDG_DATA_HOME=data"])
def test_a_user_without_a_home_gets_no_stray_folder(as_stranger, home):
    result = as_stranger(f"{home} datapilot job -- echo done; ls -A")
    assert (result.stdout, "set DATAPILOT_DATA_DIR" in result.stderr) == ("done\n", True)


@wrappers
def test_a_tilde_that_no_shell_expanded_is_the_home_folder(site, wrapper):
    site(wrapper, "--run", "r", "--data-dir=~/data", "--", "true", env={"HOME": str(site.folder)})
    assert (list(site.runs()), (site.folder / "~").exists()) == (["r"], False)


def test_a_link_to_the_command_works(site):
    (site.folder / "link").symlink_to(DATAPILOT)
    assert subprocess.check_output([site.folder / "link", "job", "echo", "hi"], env=site.environment) == b"hi\n"
