"""Become a program that is told to stop when its parent dies, even by SIGKILL.

Usage: python tether.py PARENT_PID PROGRAM ARGUMENT...

A process of its own, because Popen's preexec_fn can deadlock a parent that has threads.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() == int(sys.argv[1]):
        try:
            os.execv(sys.argv[2], sys.argv[2:])
        except OSError as error:
            sys.exit(f"cannot run {sys.argv[2]}: {error.strerror}")
