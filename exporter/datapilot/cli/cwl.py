"""datapilot cwl"""

from collections.abc import Sequence

from datapilot.cli.engine_command import engine_command

_RUNS_NOTHING = frozenset(
    (
        *("-h", "--help", "--tool-help", "--version", "--validate", "--pack", "--make-template"),
        *(f"--print-{what}" for what in ("rdf", "dot", "pre", "deps", "input-deps", "subgraph", "targets")),
        "--print-supported-versions",
    )
)


def runs_nothing(arguments: Sequence[str]) -> bool:
    return not arguments or not _RUNS_NOTHING.isdisjoint(arguments)


command = engine_command(
    "cwl",
    "cwltool",
    runs_nothing,
    """Run cwltool with ARGS, and measure each step, in a container or not.

    The workflow stays as it is. Stdout and the exit status are cwltool's.
    """,
)
