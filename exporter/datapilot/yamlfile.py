"""YAML files that people type, read as text with line numbers.

Values stay text: YAML's own typing would turn `compute: no` into False and `run: 010` into 8.
"""

import codecs
from typing import NamedTuple

import yaml

from datapilot.errors import InputError, excerpt


class Entry(NamedTuple):
    """One key of a mapping, with its value."""

    path: str
    key: str
    line: int
    node: yaml.Node

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise InputError(self.path, f"{self.key} takes a single value", self.line)
        return "" if self.node.tag.endswith(":null") else str(self.node.value).strip()

    def texts(self) -> list[str]:
        """A list of values, where a single one counts as a list."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        return [self._replace(node=node).text() for node in nodes]

    def entries(self) -> list["Entry"]:
        if isinstance(self.node, yaml.ScalarNode) and not self.text():
            return []
        if not isinstance(self.node, yaml.MappingNode):
            raise InputError(self.path, f"{self.key} must hold lines of the form 'name: value'", self.line)
        found: dict[str, Entry] = {}
        for key_node, node in self.node.value:
            line = key_node.start_mark.line + 1
            key = Entry(self.path, "a name", line, key_node).text()
            if key in found:
                raise InputError(self.path, f"{excerpt(key)} is already set on line {found[key].line}", line)
            found[key] = Entry(self.path, key, line, node)
        return list(found.values())


def _text_of(path: str, max_bytes: int) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None
    if len(content) > max_bytes:
        raise InputError(path, f"is larger than the limit of {max_bytes:,} bytes")
    try:
        text = content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError as error:
        raise InputError(
            path, "is not UTF-8 text; save it as UTF-8", content.count(b"\n", 0, error.start) + 1
        ) from None
    # Text copied from a web page has spaces that YAML does not take for spaces.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def read_mapping(path: str, max_bytes: int) -> list[Entry]:
    text = _text_of(path, max_bytes)
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(path, f"is not valid YAML: {error.problem}", line) from None
    except yaml.reader.ReaderError as error:
        raise InputError(path, "holds a control character", text.count("\n", 0, error.position) + 1) from None
    except (ValueError, OverflowError):
        raise InputError(path, "is not valid YAML: an escape or a number in it is out of range") from None
    except RecursionError:
        raise InputError(path, "is nested too deeply") from None
    return [] if root is None else Entry(path, "the file", 1, root).entries()
