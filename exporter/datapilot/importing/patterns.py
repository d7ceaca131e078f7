"""Paths such as results/{compute}/{storage}, which give each match its labels and tags."""

import glob
import os
import re
from pathlib import Path

from datapilot.errors import InputError
from datapilot.model.labels import RUN_LABELS, checked_label
from datapilot.model.records import Labels
from datapilot.model.tags import checked_tags

_BLANK = re.compile(r"\{([^{}/]+)\}")
_PARTS = re.compile(r"(\{[^{}/]+\}|\*|\?)")


def is_pattern(path: Path) -> bool:
    return _BLANK.search(str(path)) is not None and not os.path.lexists(path)


def matches(pattern: Path) -> list[tuple[Path, Labels, dict[str, str]]]:
    """A name in braces stands for some of one folder's or file's name. One that is no label is a tag."""
    parts = _PARTS.split(os.path.expanduser(pattern))
    wildcard = "".join(("*" if _BLANK.match(p) else p) if n % 2 else glob.escape(p) for n, p in enumerate(parts))
    names = [part[1:-1].strip().lower() for part in parts[1::2] if _BLANK.match(part)]
    if len(set(names)) < len(names):
        raise InputError(pattern, "has a name in braces twice; write * for one of them")
    shortest, longest = (re.compile(_expression(parts, greed), re.DOTALL) for greed in ("?", ""))
    found = []
    for path in sorted(glob.glob(wildcard)):
        if not (match := shortest.fullmatch(path)) or (_BLANK.search(parts[-2]) and _is_stray(path, parts)):
            continue
        if (other := longest.fullmatch(path)) and other.groups() != match.groups():
            readings = " or ".join(", ".join(one.groups()) for one in (match, other))
            raise InputError(path, f"fits the pattern in two ways, as {readings}; list it in a manifest")
        stated = dict(zip(names, match.groups(), strict=True))
        try:
            labels = Labels(**{name: checked_label(name, stated.pop(name)) for name in RUN_LABELS if name in stated})
            found.append((Path(path), labels, checked_tags(stated.items())))
        except ValueError as error:
            raise InputError(path, str(error)) from None
    if not found:
        raise InputError(pattern, "fits no file or folder")
    return found


def _is_stray(path: str, parts: list[str]) -> bool:
    """A pattern that ends in a name means folders, and a README may lie among them."""
    return not parts[-1] and not os.path.isdir(path)


def _expression(parts: list[str], greed: str) -> str:
    wildcards = {"*": f"[^/]*{greed}", "?": "[^/]"}
    return "".join(wildcards.get(p, f"([^/]+{greed})") if n % 2 else re.escape(p) for n, p in enumerate(parts))
