"""What a label value may hold. `datapilot job` imports this, so it imports nothing heavy."""

from datapilot.errors import excerpt

UNKNOWN = "unknown"
GROUP_LABELS = ("pipeline", "compute", "storage", "samples")
RUN_LABELS = ("run", *GROUP_LABELS)
MAX_LABEL_LENGTH = 200
MAX_NAME_LENGTH = 500


def checked_label(name: str, value: str) -> str:
    """Return a run label as it is stored, or raise ValueError. Blank means unknown."""
    value = value.strip()
    if not value or value == UNKNOWN:
        return UNKNOWN
    if len(value) > MAX_LABEL_LENGTH:
        raise ValueError(f"{name} is longer than {MAX_LABEL_LENGTH} characters")
    value = value.replace("\N{NO-BREAK SPACE}", " ")
    if not value.isprintable():
        raise ValueError(f"{name} {excerpt(value)} holds a line break or another unprintable character")
    if name == "samples":
        return _sample_count(value)
    return _composed(value)


def _composed(value: str) -> str:
    """An accent typed on macOS and one typed on Linux must not make two groups."""
    if value.isascii():
        return value
    import unicodedata

    return unicodedata.normalize("NFC", value)


def _sample_count(value: str) -> str:
    whole, _, fraction = value.replace(",", ".").partition(".")
    # Spreadsheets write 8 as 8.0 or 8.00, while 8.000 may well mean eight thousand.
    if not (whole.isascii() and whole.isdigit() and fraction in ("", "0", "00")):
        raise ValueError(f"samples must be a count in plain digits, such as 8, not {excerpt(value)}")
    return str(int(whole))


def tidy_name(value: str) -> str:
    """Make a job, step or node name fit for a label. Engines choose these, so none is refused."""
    if not value.isprintable():
        value = "".join(character if character.isprintable() else " " for character in value)
    return _composed(value.strip()[:MAX_NAME_LENGTH])[:MAX_NAME_LENGTH]
