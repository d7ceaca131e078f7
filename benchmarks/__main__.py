"""Run all benchmarks, or those named: python -m benchmarks [NAME...]"""

import compileall
import importlib
import os
import sys
from unittest import mock

from tests.support.tools import PROJECT

NAMES = ("wrapper", "scale", "report", "comparisons", "agent", "export", "prediction", "clustering")

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"there is no benchmark {min(unknown)}; there are {', '.join(NAMES)}")
# An installed package has its bytecode. A checkout may not.
compileall.compile_dir(PROJECT / "exporter", quiet=1)
chosen, sys.argv[1:] = sys.argv[1:] or NAMES, []
for name in chosen:
    print(f"\n== {name}", flush=True)
    with mock.patch.dict(os.environ):
        importlib.import_module(f"benchmarks.{name}").main()
