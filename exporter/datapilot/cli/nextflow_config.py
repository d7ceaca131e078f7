"""datapilot nextflow-config"""

from importlib.resources import files

import click


@click.command("nextflow-config")
def command() -> None:
    """Print Nextflow settings for a full trace.

    `datapilot run -- nextflow run ...` needs none. They are for a script that starts Nextflow
    under `datapilot run`, or for a trace to import afterwards.

    \b
      datapilot nextflow-config > datapilot.config
      nextflow run nf-core/rnaseq -c datapilot.config
    """
    click.echo(files("datapilot.probe.nextflow").joinpath("datapilot.config").read_text(), nl=False)
