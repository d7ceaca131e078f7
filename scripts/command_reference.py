"""Write the manual's pages of commands and settings from the command line's own definitions.

Usage: python scripts/command_reference.py
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from datapilot import settings
from datapilot.cli import TASKS, datapilot, measuring
from datapilot.model import tags
from datapilot.probe import node_state, push
from datapilot.probe.rclone import namespaces, run_mounts

FOLDER = Path(__file__).resolve().parent.parent / "docs/reference"
GENERATED = "<!-- Generated: run `make docs`. -->"

COMMANDS_HEAD = f"""\
# Commands

{GENERATED}

`datapilot COMMAND --help` says more. Here an option is described once, and linked from the other commands that take it.
"""

SETTINGS_PAGE = f"""\
# Settings

{GENERATED}

A flag beats a variable, and a variable beats the file `datapilot.yaml`. That file is looked for in the current folder
and then in `~/.config/datapilot`. Paths in it are relative to it.

Its keys are {{keys}}. It also holds {{sections}}.

## Flags with a variable

| Flag and variable | Meaning |
|---|---|
{{flags}}

## Other variables

| Variable | Meaning |
|---|---|
{{variables}}
"""

# These are read where they are used, so no option knows of them.
OTHER_VARIABLES = {
    "DATAPILOT_CONFIG": "The configuration file. If it is empty, none is read.",
    push.TOKEN_VARIABLE: "The token itself, in place of a file.",
    run_mounts.VARIABLE: "Stands for `--mount`, with one `REMOTE=DIR` on each line.",
    tags.VARIABLE: "Stands for `--tag`, as in `aligner=star,queue=short`.",
    namespaces.VARIABLE: "With `no`, Slurm jobs on one node [take turns](../guides/rclone.md#on-slurm) with a mount.",
    node_state.VARIABLE: "Where a node notes who holds each mount. The default is `/tmp/datapilot-<uid>`.",
}
SECTION_PAGES = {"prices": "../guides/comparing.md#cost", "energy": "../guides/energy.md"}


def _commands(name: str, parent: click.Context) -> Iterator[click.Context]:
    """The command of this name, or each one of its group."""
    assert isinstance(parent.command, click.Group)
    command = parent.command.get_command(parent, name)
    assert command
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from _commands(inner, context)
    elif not command.hidden:
        yield context


def _by_task() -> dict[str, list[click.Context]]:
    root = click.Context(datapilot, info_name="datapilot")
    return {task: [found for name in names for found in _commands(name, root)] for task, names in TASKS.items()}


def _options(context: click.Context) -> list[click.Option]:
    return [option for option in context.command.params if isinstance(option, click.Option) and not option.hidden]


def _variable(option: click.Option) -> str | None:
    # The measuring commands read their variables by themselves.
    if option.name in measuring.HELP and option.help == measuring.HELP[option.name][1]:
        return settings.variable_name(option.name)
    return str(option.envvar) if option.envvar else None


def _markdown(text: str) -> str:
    """Help is plain text, apart from its backticks. Flags and variables become code."""
    parts = " ".join(text.split()).split("`")
    for index in range(0, len(parts), 2):
        plain = re.sub(r"[*<|]", r"\\\g<0>", parts[index])
        parts[index] = re.sub(r"(?<!\w)(--[a-z][\w-]*|DATAPILOT_[A-Z_]+)", r"`\1`", plain)
    return "`".join(parts)


def _described(option: click.Option, context: click.Context) -> tuple[str, str]:
    """The option as it is typed, and what it means."""
    usage, _ = option.get_help_record(context) or ("", "")
    meaning = re.sub(r"\[default: (.*)\]", r"Default: \1.", option.help or "")
    if option.show_default:
        meaning += f" Default: {option.default}."
    return usage, _markdown(meaning)


def commands_page() -> str:
    blocks = [COMMANDS_HEAD.rstrip()]
    first_described: dict[tuple[str, str], str] = {}
    for task, contexts in _by_task().items():
        blocks.append(f"## {task}")
        for context in contexts:
            name = context.command_path.removeprefix("datapilot ")
            arguments = context.command.collect_usage_pieces(context)[1:]
            summary = _markdown(inspect.cleandoc(context.command.help or "").partition("\n\n")[0])
            usage = f"`{' '.join([name, *arguments]).replace('`', '')}`: " if arguments else ""
            own, links = [], []
            for option in _options(context):
                described = _described(option, context)
                if place := "settings.md" if _variable(option) else first_described.get(described):
                    links.append(f"[`{option.opts[-1]}`]({place})")
                else:
                    first_described[described] = f"#{name.replace(' ', '-')}"
                    own.append("- `{}`: {}".format(*described))
            shared = f"Shared options: {', '.join(links)}."
            blocks += [f"### {name}", usage + summary, "\n".join(own), shared if links else ""]
    return "\n\n".join(filter(None, blocks)) + "\n"


def settings_page() -> str:
    rows: dict[str, str] = {}
    for contexts in _by_task().values():
        for context in contexts:
            for option in _options(context):
                if variable := _variable(option):
                    meaning = _described(option, context)[1]
                    rows.setdefault(variable, f"| `{option.opts[-1]}`, `{variable}` | {meaning} |")
    return SETTINGS_PAGE.format(
        keys=", ".join(f"`{key}`" for key in settings.KEYS),
        sections=" and ".join(f"[`{name}`]({SECTION_PAGES[name]})" for name in settings.SECTIONS),
        flags="\n".join(rows.values()),
        variables="\n".join(f"| `{name}` | {meaning} |" for name, meaning in OTHER_VARIABLES.items()),
    )


def pages() -> dict[Path, str]:
    return {FOLDER / "commands.md": commands_page(), FOLDER / "settings.md": settings_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
