"""Run a command so that it cannot tell that it is wrapped: same files, environment, signals and exit.

`_signal` stands in for `signal`, whose enums cost a job's start over a millisecond.
"""

import errno
import os
import resource
import time

from datapilot.wire.processes import read_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn

    from datapilot.probe.companion import Companion
else:
    import _signal as signal

PASSED_ON = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, signal.SIGVTALRM, signal.SIGPROF),
    *(signal.SIGABRT, signal.SIGIO, signal.SIGWINCH),
    *range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1),
)
GROUP_DELIVERY_SECONDS = 0.02
"""Time for a signal that is being sent to every process of the job, one by one, to reach them all."""
SENT_BY_KERNEL = 0x80
CANNOT_EXECUTE, NOT_FOUND = 126, 127
PROCESS_NAME = b"datapilot"
GIVEN = b"DATAPILOT_GIVEN_"
"""Under this prefix, exporter/bin/datapilot hands on each variable that it was given, and its /proc status."""

_nameless: dict[bytes, bytes] = {}
"""A variable with an empty name. It stays out of `os.environ`, where it would stop `subprocess`."""
_ignored_by_python: dict[int, "signal.Handlers"] = {signal.SIGPIPE: signal.SIG_DFL, signal.SIGXFSZ: signal.SIG_DFL}
"""How these were handled before Python's start."""


def warn(text: str) -> None:
    try:  # noqa: SIM105 - contextlib costs a job's start a millisecond
        os.write(2, f"datapilot: {text}\n".encode(errors="replace"))
    except OSError:
        pass


def take_name() -> None:
    """For `ps` and `pkill`, and so that an inner job need not look at its other parents' files."""
    try:
        descriptor = os.open("/proc/self/comm", os.O_WRONLY)
        os.write(descriptor, PROCESS_NAME)
        os.close(descriptor)
    except OSError:
        pass


def take_back_what_was_given() -> None:
    """Undo what bash and Python changed on the way here."""
    status = os.environb.get(GIVEN + b"STATUS")
    if status is None:
        return
    ignored = int(status.partition(b"SigIgn:")[2].partition(b"\n")[0] or b"0", 16)
    _ignored_by_python.update({number: signal.SIG_IGN for number in _ignored_by_python if ignored >> (number - 1) & 1})
    given: dict[bytes, bytes] = {}
    count = 0
    while (entry := os.environb.get(b"%s%d" % (GIVEN, count))) is not None:
        name, equals, value = entry.partition(b"=")
        if equals:
            (given if name else _nameless).setdefault(name, value)
        count += 1
    for name in list(os.environb):
        if name and (given or name.startswith(GIVEN)):
            del os.environb[name]
    os.environb.update(given)


def original_environment() -> dict[bytes, bytes]:
    """The environment as it was given. Under the C locale Python adds LC_CTYPE to its own."""
    environment = dict(os.environb) | _nameless
    if b"LC_CTYPE" in environment:
        try:
            given = b"\0" + read_proc("/proc/self/environ")
        except OSError:
            return environment
        _, found, rest = given.partition(b"\0LC_CTYPE=")
        environment[b"LC_CTYPE"] = rest.partition(b"\0")[0]
        if not found:
            del environment[b"LC_CTYPE"]
    return environment


class Signals:
    """Blocks the signals that a wrapper waits for, and remembers how the command should find them."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*PASSED_ON, signal.SIGCHLD))
        # Children of a process that ignores SIGCHLD are never accounted for.
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def restore(self) -> None:
        for number, handling in _ignored_by_python.items():
            signal.signal(number, handling)
        # Python handles SIGINT unless it was ignored.
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, self._on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)


def become(command: list[str], environment: dict[bytes, bytes], signals: Signals) -> "NoReturn":
    """Replace this process by the command, and fail as a shell would."""
    try:
        signals.restore()
        search_path = environment.get(b"PATH", os.defpath.encode()).split(b":")
        program = os.fsencode(command[0])
        cause = errno.ENOENT
        for path in [program] if b"/" in program else [(folder or b".") + b"/" + program for folder in search_path]:
            try:
                if program and (path is program or os.access(path, os.F_OK)):
                    _execute(path, command, environment)
            except OSError as error:
                if error.errno == errno.ENOEXEC:
                    _execute(b"/bin/sh", ["sh", os.fsdecode(path), *command[1:]], environment)
                if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                    cause = error.errno or cause
        warn(f"{command[0]}: {'command not found' if cause == errno.ENOENT else os.strerror(cause)}")
        os._exit(NOT_FOUND if cause == errno.ENOENT else CANNOT_EXECUTE)
    finally:
        os._exit(NOT_FOUND)


def _execute(path: bytes, command: list[str], environment: dict[bytes, bytes]) -> None:
    if b"" not in environment:
        os.execve(path, command, environment)
    # Python refuses a variable with an empty name, and the kernel does not.
    import ctypes

    lists = (list(map(os.fsencode, command)), [name + b"=" + value for name, value in environment.items()])
    ctypes.CDLL(None, use_errno=True).execve(path, *((ctypes.c_char_p * (len(words) + 1))(*words) for words in lists))
    raise OSError(ctypes.get_errno(), "cannot execute")


def start(command: list[str], environment: dict[bytes, bytes], signals: Signals) -> int:
    """Fork, not posix_spawn: glibc's leaves two signals ignored, and passes on our peak memory."""
    pid = os.fork()
    if pid == 0:
        become(command, environment, signals)
    return pid


def wait_for_end(pid: int, witness: "Companion | None" = None) -> int:
    """The command's wait status."""
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        wait_for_signal(pid, witness, 3600)
    return ended[1]


def wait_for_signal(pid: int, witness: "Companion | None", timeout: float) -> None:
    """Sleep until a child ends or the time is up, and pass on any signal that was meant for the command.

    A signal to the whole process group, as from Ctrl-C, `timeout` or Slurm, has reached the command
    already. The witness is in that group and blocks signals, so it shows which kind this was.
    """
    caught = signal.sigtimedwait((*PASSED_ON, signal.SIGCHLD), max(timeout, 0))
    # After a stop and continue, Python can return a siginfo that was never filled in.
    if caught is None or caught.si_signo not in PASSED_ON:
        return
    number = caught.si_signo
    if number == signal.SIGXCPU and caught.si_code == SENT_BY_KERNEL:
        # The wrapper's own CPU time has passed the soft limit, not the command's.
        return
    time.sleep(GROUP_DELIVERY_SECONDS)
    to_group = number == signal.SIGINT and caught.si_code == SENT_BY_KERNEL
    if witness is not None and (to_group := to_group or witness.has_pending(number)):
        witness.send(("forget", {"signal": number}))
    try:
        if not to_group or os.getpgid(pid) != os.getpgrp():
            os.kill(pid, number)
    except OSError:
        pass


def forget_signal(number: int) -> None:
    """In a witness: take a pending signal, so that the next one can be told apart."""
    signal.sigtimedwait((number,), 0)


def exit_code(wait_status: int) -> int:
    """As a shell reports it: 128 plus the number of a fatal signal."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def end_like(wait_status: int) -> "NoReturn":
    """Exit with the command's code, or die of its signal."""
    if os.WIFSIGNALED(wait_status):
        number = os.WTERMSIG(wait_status)
        # The wrapper's core would overwrite the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, (number,))
        os.kill(os.getpid(), number)
    os._exit(exit_code(wait_status))
