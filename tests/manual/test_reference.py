"""The manual and the help name only what exists. `make lint` checks the manual's links."""

import re
import runpy
import shlex

import click
import pytest

from datapilot.cli import COMMANDS, EXAMPLES, TASKS, datapilot
from tests.support.tools import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]


def parse(words):
    """Raise a usage error for a command or flag that does not exist. Nothing is run, and no file is looked for."""
    command = datapilot
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        _, command, words = command.resolve_command(click.Context(command), words)
    command.make_parser(click.Context(command, **command.context_settings)).parse_args(list(words))


def commands_in(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in re.findall(r"^(?:[^#\n]* )?datapilot ([a-z].*)", block.replace("\\\n", ""), re.MULTILINE):
            yield shlex.split(line, comments=True)


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(PROJECT / "scripts/command_reference.py"))["pages"]().items():
        assert path.read_text() == text, "run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_the_commands_of_a_page_exist(page):
    for words in commands_in(page):
        parse(words)


@pytest.mark.parametrize("command", ["compare --nonesuch", "runs nonesuch", "run --nonesuch -- true"])
def test_a_wrong_command_would_be_noticed(tmp_path, command):
    (page := tmp_path / "page.md").write_text(f"```sh\nA=1 datapilot {command}  # a remark\n```")
    (words,) = commands_in(page)
    with pytest.raises(click.UsageError):
        parse(words)


def test_the_variables_of_the_manual_exist():
    pattern = r"DATAPILOT_[A-Z_]+"
    sources = [PROJECT / "compose.yaml", PROJECT / "docs/reference/settings.md", *(PROJECT / "exporter").rglob("*.py")]
    known = {name for path in sources for name in re.findall(pattern, path.read_text())}
    assert {name for page in PAGES for name in re.findall(pattern, page.read_text())} <= known


def test_the_pages_that_code_names_exist():
    sources = [path for folder in ("exporter", "grafana", "scripts") for path in (PROJECT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (PROJECT / name).is_file()] == []


def test_help_groups_the_commands_and_shows_examples(site):
    overview = site("--help").stdout
    assert re.findall(r"^(\S.*):$", overview, re.MULTILINE) == ["Options", *TASKS]
    assert all(f"\n  {name} " in overview for name in COMMANDS)
    assert "\n    datapilot job --step ALIGN -- bwa mem genome.fa reads.fq\n" in site("job", "--help").stdout
    for name, example in EXAMPLES.items():
        parse([name, *shlex.split(example)])
