"""datapilot nextflow-config"""

import click

from datapilot.probe.nextflow.launch import CONFIG


@click.command("nextflow-config")
def command() -> None:
    """Print the Nextflow settings for a full trace and Rclone hooks.

    \b
      datapilot nextflow-config > datapilot.config
      datapilot run --pipeline rnaseq -- nextflow run nf-core/rnaseq -c datapilot.config
    """
    click.echo(CONFIG.read_text(), nl=False)
