"""Errors whose text is meant for the user."""


class DatapilotError(Exception):
    """Something the user can put right. Commands print the text, without a traceback."""


class InputError(DatapilotError):
    """A file that cannot be read, by name, line and cause."""

    def __init__(self, path: object, cause: str, line: int | None = None) -> None:
        super().__init__(f"{path}, line {line}: {cause}" if line else f"{path}: {cause}")
        self.cause = cause
        self.line = line


def excerpt(value: object, limit: int = 60) -> str:
    """Quote a piece of input for a message, however long or unprintable it is."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")
