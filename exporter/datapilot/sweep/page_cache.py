"""Take a trial's inputs out of the kernel's page cache, or bring them into it. Neither needs root."""

import os
import sys

BLOCK_BYTES = 2**20


def prepare(wanted: str, path: str) -> None:
    walked = (os.path.join(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
    for name in filter(os.path.isfile, walked if os.path.isdir(path) else [path]):
        with open(name, "rb", buffering=0) as file:
            if wanted == "warm":
                while file.read(BLOCK_BYTES):
                    pass
            else:
                # The kernel keeps pages that are not on the disk yet.
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


if __name__ == "__main__":
    try:
        prepare(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"datapilot: cannot make the inputs {sys.argv[1]}: {error}")
