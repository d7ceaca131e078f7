"""datapilot snakemake"""

import re
from collections.abc import Sequence

from datapilot.cli.engine_command import engine_command

_RUNS_NOTHING = re.compile(
    r"""
    --(dry-?run|dry|help|version|touch|unlock|lint|list(-[\w-]+)?|lt|lc|li|lp|lu|(detailed-)?summary|report|archive
      |(d3|file|rule)?(dag|graph)|cleanup-(metadata|shadow)|cm|delete-(all|temp)-output|containerize|export-cwl
      |conda-(create-envs-only|cleanup-envs)|container-cleanup-images|print-compilation|generate-unit-tests)(=.*)?
    |-[pFfkr]*[nthvlSD][pFfkrnq]*(\d*|[cj]\w*)
    """,
    re.VERBOSE,
)


def runs_nothing(arguments: Sequence[str]) -> bool:
    return any(map(_RUNS_NOTHING.fullmatch, arguments))


command = engine_command(
    "snakemake",
    "snakemake",
    runs_nothing,
    """Run Snakemake with ARGS, and measure each job under its rule's name.

    The Snakefile stays as it is. The exit status is Snakemake's, and a dry run records nothing.
    """,
)
