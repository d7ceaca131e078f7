"""Options of the commands that run beside jobs. `probe.context` lays them over variables and the file."""

import click

from datapilot.cli import options

HELP = {
    **{name: ("TEXT", text) for name, text in options.LABEL_HELP.items()},
    "data_dir": ("DIR", options.DATA_DIR_HELP),
    "spool_dir": ("DIR", options.SPOOL_DIR_HELP),
    "server": ("URL", "Push records to this exporter, and spool them only while it cannot be reached."),
    "token_file": ("FILE", "Holds the exporter's ingest token.  [default: DATAPILOT_TOKEN]"),
    "ca_file": ("FILE", "The certificate authority to trust for an https exporter."),
    "mounts": ("PATHS", "Record only the Rclone mounts at or under these, joined by colons.  [default: all of yours]"),
}
OF_A_RUN = tuple(key for key in HELP if key != "mounts")
TAKES_A_COMMAND = {"allow_interspersed_args": False}


def flags(*keys: str, tagged: bool = False) -> options.Decorator:
    """The given ones of these settings, or of all, as the argument `flags`."""
    chosen: dict[str, options.Decorator] = {
        key: click.option(f"--{key.replace('_', '-')}", key, metavar=HELP[key][0], help=HELP[key][1])
        for key in keys or HELP
    }
    if tagged:
        chosen["tag"] = options.tag_option(options.TAG_HELP, callback=lambda _context, _option, given: "\n".join(given))
    return options.bundle("flags", lambda **given: {key: value for key, value in given.items() if value}, chosen)


def upload_timeout(flag: str, default: float) -> options.Decorator:
    return click.option(
        flag,
        "timeout",
        envvar="DATAPILOT_DRAIN_TIMEOUT",
        type=click.FloatRange(min=0),
        default=default,
        show_default=True,
        metavar="SECONDS",
        help="How long to wait for Rclone's uploads.",
    )
