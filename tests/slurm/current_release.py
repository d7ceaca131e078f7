"""Stands in for `squeue` or `scontrol`, by its file's name: the real answer, as current releases give it."""

import os
import subprocess
import sys

name, arguments = os.path.basename(sys.argv[0]), sys.argv[1:]
with open(f"{sys.argv[0]}.log", "a") as log:
    print(*arguments, file=log)
real = subprocess.run([f"{os.environ['REAL']}/{name}", *arguments], stdout=subprocess.PIPE, text=True, check=False)
answer = real.stdout
if name == "squeue":
    fields, marks = zip(*(part.split(":") for part in arguments[-1].removeprefix("--Format=").split(",")), strict=True)
    cells = answer.split(marks[0])
    for place in range(fields.index("exit_code"), len(cells), len(fields)):
        status = int(cells[place])
        cells[place] = f"0:{status & 127}" if status & 127 else f"{status >> 8}:0"
    answer = marks[0].join(cells)
elif arguments[0] == "listpids" and real.returncode:
    answer = ""
print(answer, end="")
sys.exit(real.returncode)
