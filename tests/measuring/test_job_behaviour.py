"""A wrapped job behaves as it would alone, and is recorded whatever happens to it."""

import os
import pty
import signal
import subprocess
import sys
import termios
import time

import pytest

from datapilot.probe import job
from tests.support.tools import DATAPILOT, require, wait_for

COUNT_SIGNALS = """
import os, select, signal
seen = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: seen.append(number) or os.write(1, b"got %d\\n" % number))
os.write(1, b"ready\\n")
# Python would not run the handler of a signal that came just before an endless wait.
while not select.select([0], [], [], 0.05)[0]:
    pass
print("total", len(seen), flush=True)
"""
wrappers = pytest.mark.parametrize("wrapper", ["job", "run"])


def only_job(site, run="r"):
    (details,) = site.show(run)["job_details"]
    return details


@wrappers
def test_input_output_and_exit_code_pass_through(site, wrapper):
    content = bytes(range(256)) * 1000
    result = site(wrapper, "--", "sh", "-c", "cat; echo oops >&2; exit 42", input=content, text=False, check=False)
    assert (result.returncode, result.stdout) == (42, content)
    assert result.stderr.startswith(b"oops\n")


def test_the_job_finds_what_it_would_find_unwrapped(site):
    look = ["sh", "-c", "env | sort; ls /proc/$$/fd; umask; exec grep -E 'Sig(Blk|Ign)|NoNewPrivs' /proc/self/status"]
    environment = {key: value for key, value in site.environment.items() if not key.startswith(("LC_", "LANG"))}
    environment |= {"BASH_FUNC_module%%": "() { :; }", "RAW": "\udcff"}

    def as_under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    with open(os.devnull) as extra:
        options = {"env": environment, "preexec_fn": as_under_nohup, "pass_fds": [extra.fileno()]}
        for command in (look, ["env"]):
            wrapped = subprocess.check_output([DATAPILOT, "job", "--", *command], **options)
            assert wrapped == subprocess.check_output(command, **options)


def test_a_closed_stdin_stays_closed(site):
    script = "datapilot job --run r -- sh -c 'test ! -e /proc/$$/fd/0' <&-"
    subprocess.run(["sh", "-c", script], env=site.environment, check=True)
    assert only_job(site)["status"] == "completed"


@wrappers
def test_closing_stdout_reaches_the_reader_while_the_job_runs(site, wrapper):
    process = site.start(wrapper, "--", "sh", "-c", "echo hi; exec >&-; read line", stdin=-1, stdout=-1)
    assert process.stdout.read() == b"hi\n"
    assert process.poll() is None
    process.communicate(b"\n")


@wrappers
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_the_wrapper_dies_of_the_jobs_signal(site, wrapper, number):
    result = site(wrapper, "--run", "r", "--", "sh", "-c", f"ulimit -c 0; kill -{number} $$", check=False)
    assert result.returncode == -number
    assert site.runs()["r"]["status"] == "failed"


@wrappers
def test_each_signal_arrives_once_however_it_was_sent(site, wrapper):
    process = site.start(wrapper, "--", sys.executable, "-c", COUNT_SIGNALS, stdin=-1, stdout=-1, process_group=0)
    assert process.stdout.readline() == b"ready\n"
    for send in (os.kill, os.killpg, os.kill):
        for number in (signal.SIGTERM, signal.SIGUSR1):
            send(process.pid, number)
            assert process.stdout.readline() == b"got %d\n" % number
        time.sleep(0.5)
    assert process.communicate(b"\n")[0] == b"total 6\n"
    assert process.returncode == 0


def test_the_job_keeps_its_terminal_and_gets_one_ctrl_c(site):
    script = "import os; assert os.tcgetpgrp(0) == os.getpgrp(); open('/dev/tty')" + COUNT_SIGNALS
    terminal, seat = pty.openpty()
    # Ctrl-C would otherwise discard the job's answer, if that came quickly enough.
    modes = termios.tcgetattr(seat)
    modes[3] = (modes[3] | termios.NOFLSH) & ~termios.ECHO
    termios.tcsetattr(seat, termios.TCSANOW, modes)
    command = ("job", "--", sys.executable, "-c", script)
    process = site.start(*command, preexec_fn=lambda: os.login_tty(seat), pass_fds=[seat])
    os.close(seat)
    with open(terminal, "r+b", buffering=0) as screen:
        assert screen.readline() == b"ready\r\n"
        screen.write(b"\x03")
        assert screen.readline() == b"got 2\r\n"
        time.sleep(0.3)
        screen.write(b"\n")
        assert screen.readline() == b"total 1\r\n"
        assert process.wait() == 0


def test_a_job_that_is_stopped_and_continued_carries_on(site):
    process = site.start("job", "--run", "r", "--", "sh", "-c", "echo; read x", stdin=-1, stdout=-1, process_group=0)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(1.2)
    os.killpg(process.pid, signal.SIGCONT)
    time.sleep(0.3)
    process.communicate(b"\n")
    assert (process.returncode, only_job(site)["status"]) == (0, "completed")


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("./data.txt", 126), ("./plain-script", 7)])
def test_a_program_starts_or_fails_as_in_a_shell(site, program, code):
    site.write("data.txt", "")
    site.write("plain-script", "exit 7\n").chmod(0o755)
    assert site("job", "--run", "r", "--", program, check=False).returncode == code
    assert only_job(site)["exit_code"] == code


@wrappers
def test_the_job_runs_although_the_spool_is_unwritable(site, wrapper):
    result = site(wrapper, "--spool-dir", site.write("a-file", "") / "spool", "--", "echo", "done")
    assert result.stdout == "done\n"
    assert "cannot write to the spool" in result.stderr


def test_the_job_runs_although_the_spool_is_full(site):
    require(subprocess.run(["unshare", "-rm", "true"], check=False).returncode == 0, "mount namespaces")
    site.spool_dir.mkdir(parents=True)
    script = f"""
        mount -t tmpfs -o size=4k none {site.spool_dir} && head -c 4096 /dev/zero > {site.spool_dir}/filler
        datapilot job -- sh -c 'exit 5'; echo $?; ls {site.spool_dir}
    """
    command = ["unshare", "-rm", "sh", "-c", script]
    result = subprocess.run(command, env=site.environment, text=True, capture_output=True, check=True)
    assert result.stdout.split() == ["5", "filler"]
    assert "No space left" in result.stderr


def test_bad_settings_cost_a_warning_and_not_the_job(site):
    site.write("datapilot.yaml", "compute: [unclosed\n")
    flags = ("--samples", "many", "--attempt", "x", "--submitted-at", "1700000000000")
    result = site("job", "--run", "r", "--storage", "nfs", *flags, "--", "echo", "done")
    assert result.stdout == "done\n"
    for complaint in ("datapilot.yaml, line 2", "samples must be", "--attempt must", "--submitted-at must"):
        assert complaint in result.stderr
    (site.folder / "datapilot.yaml").unlink()
    assert (only_job(site)["storage"], only_job(site)["samples"]) == ("nfs", "unknown")


def test_flags_beat_variables_which_beat_the_file(site):
    site.write("datapilot.yaml", "pipeline: file\ncompute: file\nstorage: file\n")
    variables = {"DATAPILOT_COMPUTE": "variable", "DATAPILOT_STORAGE": "variable"}
    site("job", "--run=r", "--storage", "flag", "true", env=variables)
    assert [only_job(site)[name] for name in ("pipeline", "compute", "storage")] == ["file", "variable", "flag"]


def test_the_quick_parser_knows_the_flags_that_the_help_shows():
    from datapilot.cli.job import command

    assert {flag for option in command.params for flag in option.opts if flag.startswith("--")} == {
        f"--{key.replace('_', '-')}" for key in job.KEYS
    }


@pytest.mark.parametrize("arguments", [(), ("--run",), ("--run", "r", "--"), ("--nope", "--", "true")])
def test_a_usage_error_is_explained(site, arguments):
    result = site("job", *arguments, check=False)
    assert result.returncode == 2
    assert "Error:" in result.stderr


def test_starting_a_job_loads_nothing_heavy(site):
    script = "import sys, datapilot.__main__, datapilot.probe.job; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "datapilot.probe.usage" in loaded
    assert not loaded & {"click", "dataclasses", "enum", "json", "psutil", "sqlite3", "subprocess", "typing", "yaml"}


def test_a_running_job_is_visible_with_rising_counters(site):
    script = "while [ ! -e stop ]; do head -c 1000000 /dev/zero > /dev/null; sleep 0.1; done"
    with site.serving() as exporter:
        process = site.start("job", "--run", "r", "--name", "reader", "--", "sh", "-c", script)

        def bytes_read():
            return sum(exporter.scrape().values("datapilot_job_read_bytes_total", job="reader"))

        first = wait_for(bytes_read)
        wait_for(lambda: bytes_read() > first)
        scrape = exporter.scrape()
        assert scrape.one("datapilot_job_info", job="reader", status="running") == 1
        assert scrape.one("datapilot_job_resident_memory_bytes", job="reader") > 0
        assert scrape.one("datapilot_run_info", run="r", status="running", compared="false") == 1
        site.write("stop", "")
        assert process.wait() == 0
        assert exporter.scrape().one("datapilot_run_info", run="r", status="succeeded", compared="true") == 1


@wrappers
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_it_is_lost_when_its_wrapper_is_killed(site, wrapper, kill):
    process = site.start(wrapper, "--run", "r", "--", "sh", "-c", "read x; touch survived", stdin=-1, process_group=0)
    wait_for(lambda: site.runs().get("r", {}).get("status") == "running")
    kill(process.pid, signal.SIGKILL)
    process.wait()
    wait_for(lambda: site.runs()["r"]["status"] == "lost")
    assert site.runs()["r"]["wall_seconds"] is None
    if kill is os.kill:
        process.stdin.close()
        wait_for((site.folder / "survived").exists, "the job to finish without its wrapper")


def test_only_a_named_job_is_taken_for_a_retry(site):
    for run, naming in (("named", ["--name", "align"]), ("unnamed", [])):
        for code in (1, 0):
            site("job", "--run", run, *naming, "--", "sh", "-c", f"exit {code}", check=False)
    assert [(j["job"], j["attempt"]) for j in site.show("named")["job_details"]] == [("align", 1), ("align", 2)]
    assert [(j["job"], j["attempt"]) for j in site.show("unnamed")["job_details"]] == [("sh", 1), ("sh #2", 1)]
    assert {name: run["status"] for name, run in site.runs().items()} == {"named": "succeeded", "unnamed": "failed"}


def test_arguments_and_environment_are_not_stored(site):
    site("job", "--setup", ": setup-secret", "--", "echo", "--password=hunter2", env={"API_KEY": "env-secret"})
    stored = b"".join(path.read_bytes() for path in site.spool_dir.iterdir())
    assert b'"echo"' in stored
    assert b"hunter2" not in stored
    assert b"secret" not in stored


def test_unknown_times_are_absent(site):
    site("job", "--run", "r", "--", "sleep", "0.2")
    details = only_job(site)
    assert details["work_seconds"] >= 0.2
    assert [details[f"{time}_seconds"] for time in ("setup", "pending", "execution", "full")] == [None] * 4


@pytest.mark.parametrize(
    "setup",
    [
        ("--setup", "head -c 9000000 /dev/zero > staged; sleep 0.5", "--", "sleep", "0.2"),
        ("--setup-mark", "mark", "--", "sh", "-c", "sleep 0.52; touch mark; sleep 0.2"),
    ],
)
def test_pending_setup_and_work_make_up_the_full_time(site, setup):
    began = time.time()
    site("job", "--run", "r", "--submitted-at", began - 100, *setup)
    took, details = time.time() - began, only_job(site)
    work, staging, pending = (details[f"{part}_seconds"] for part in ("work", "setup", "pending"))
    assert (work >= 0.2, staging >= 0.5, pending >= 100) == (True, True, True)
    assert work + staging == pytest.approx(details["execution_seconds"], abs=1e-5)
    assert work + staging + pending == pytest.approx(details["full_seconds"], abs=1e-5)
    assert details["full_seconds"] <= 100 + took
    assert details["written_bytes"] < 1000


def test_a_failed_setup_fails_the_job(site):
    result = site("job", "--run", "r", "--setup", "exit 3", "--", "echo", "never", check=False)
    assert (result.returncode, result.stdout, only_job(site)["status"]) == (3, "", "failed")
    assert only_job(site)["work_seconds"] == 0


def test_a_real_time_signal_reaches_the_job(site):
    process = site.start("job", "--", "bash", "-c", "trap 'exit 7' RTMIN; echo; read x", stdin=-1, stdout=-1)
    process.stdout.readline()
    process.send_signal(signal.SIGRTMIN)
    assert process.wait() == 7
