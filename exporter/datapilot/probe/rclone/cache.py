"""Rclone's write cache, in which a file is marked dirty from its first write to the end of its upload."""

import json
import os
import re
import shutil
from pathlib import Path

DATA, NOTES = "vfs", "vfsMeta"
"""Two trees of the same shape: the files, and a note in JSON on each."""


def unsent_files(cache_dir: Path, source: str = "") -> set[Path]:
    """The notes of dirty files, of one remote where `source` names it. What cannot be read counts as dirty."""
    top = cache_dir / NOTES
    if source:
        # A remote made on the fly, such as :webdav:, has a colon at the start of its name.
        remote = re.fullmatch(r"(:?[^:/]+):(.*)", source)
        name, path = remote.groups() if remote else ("local", source)
        if (top / name).is_dir():
            top = top / name / path.strip("/")
    errors: list[OSError] = []
    notes = [Path(parent, name) for parent, _, names in os.walk(top, onerror=errors.append) for name in names]
    unreadable = {Path(error.filename) for error in errors if not isinstance(error, FileNotFoundError)}
    return set(filter(is_dirty, notes)) | unreadable


def is_dirty(path: Path) -> bool:
    try:
        return json.loads(path.read_bytes()).get("Dirty") is not False
    except FileNotFoundError:
        return False
    except (OSError, ValueError, AttributeError):
        return True


def remove_if_sent(cache_dir: Path) -> bool:
    """Only for a cache whose daemon has ended."""
    if unsent_files(cache_dir):
        return False
    shutil.rmtree(cache_dir, ignore_errors=True)
    return True
