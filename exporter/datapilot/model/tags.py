"""Tags are labels whose names users choose. `datapilot job` imports this, so it imports nothing heavy."""

from datapilot.errors import excerpt
from datapilot.model.labels import RUN_LABELS, checked_label

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

VARIABLE = "DATAPILOT_TAG"
VERSION = "version"
"""The tag that an engine sets by itself."""
PREFIX = "tag:"
"""Marks a tag where it stands among labels: in a filter, a claim or an edit."""
MAX_KEY_LENGTH, MAX_TAGS, MAX_NOTE_LENGTH = 60, 50, 2000


def _is_key(text: str) -> bool:
    return text.replace("-", "_").replace(".", "_").isidentifier() and len(text) <= MAX_KEY_LENGTH


def checked_key(key: str) -> str:
    """Return a tag's key as it is stored, or raise ValueError."""
    if not _is_key(key := key.strip().lower()):
        rule = f"a letter, then letters, digits, '_', '-' or '.', and at most {MAX_KEY_LENGTH} of them"
        raise ValueError(f"the tag key {excerpt(key)} must be {rule}")
    if key in RUN_LABELS:
        raise ValueError(f"{key} is a label, and cannot be a tag")
    return key


def checked_tags(pairs: "Iterable[tuple[str, str]]", *, may_be_blank: bool = False) -> dict[str, str]:
    """Raises ValueError."""
    tags: dict[str, str] = {}
    for text, given in pairs:
        key = checked_key(text)
        if not (value := given.strip() and checked_label(f"the tag {key}", given)) and not may_be_blank:
            raise ValueError(f"the tag {key} has no value; a tag looks like aligner=star")
        if tags.setdefault(key, value) != value:
            raise ValueError(f"the tag {key} is given twice, as {excerpt(tags[key])} and {excerpt(value)}")
        if len(tags) > MAX_TAGS:
            raise ValueError(f"there are more than {MAX_TAGS} tags")
    return tags


def parsed_tags(texts: "Iterable[str]", *, may_be_blank: bool = False) -> dict[str, str]:
    """From one KEY=VALUE each. Raises ValueError."""
    parts = [text.partition("=") for text in texts]
    for key, equals, _ in parts:
        if not equals:
            raise ValueError(f"the tag {excerpt(key)} has no value; a tag looks like aligner=star")
    return checked_tags(((key, value) for key, _, value in parts), may_be_blank=may_be_blank)


def listed_tags(text: str) -> dict[str, str]:
    """From `a=1,b=2`, or one a line. A comma or semicolon that no `KEY=` follows belongs to its value."""
    texts = []
    for line in filter(str.strip, text.splitlines()):
        cuts = [n for n, mark in enumerate(line) if mark in ",;" and _starts_a_tag(line[n + 1 : n + 100])]
        texts += [line[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(line)], strict=True)]
    return parsed_tags(texts)


def _starts_a_tag(text: str) -> bool:
    key, equals, _ = text.partition("=")
    return bool(equals) and _is_key(key.strip())


def checked_note(text: str) -> str:
    """On one line. Raises ValueError."""
    if len(text := " ".join(text.split())) > MAX_NOTE_LENGTH or not text.isprintable():
        raise ValueError(f"a note must be printable text of at most {MAX_NOTE_LENGTH:,} characters")
    return text


def prefixed(tags: "Mapping[str, str]") -> dict[str, str]:
    return {PREFIX + key: value for key, value in tags.items()}


def tags_among(names: "Mapping[str, str]") -> dict[str, str]:
    """The reverse of `prefixed`, in the order of the keys. A blank one has been taken off."""
    return dict(sorted((n.removeprefix(PREFIX), value) for n, value in names.items() if value and n.startswith(PREFIX)))
