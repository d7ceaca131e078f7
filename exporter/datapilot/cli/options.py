"""Options that several commands share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from datapilot import settings
from datapilot.errors import DatapilotError
from datapilot.metrics.folding import Limits
from datapilot.model import tags
from datapilot.model.labels import checked_label
from datapilot.model.records import Labels
from datapilot.store import intake
from datapilot.store.ledger import Ledger
from datapilot.store.spool_owner import ForeignSpoolError

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

LABEL_HELP = {
    "run": "The run's name.",
    "pipeline": "The pipeline, such as rnaseq.",
    "compute": "Where it ran.",
    "storage": "Where its files were.",
    "samples": "How many input samples it had.",
}
TAG_HELP = f"Anything else that tells runs apart, as in aligner=star. May be repeated.  [default: {tags.VARIABLE}]"
DATA_DIR_HELP = "Where the ledger and the spool are.  [default: ~/.local/share/datapilot]"
SPOOL_DIR_HELP = "Where jobs leave their records.  [default: spool, in the data directory]"


def setting(key: str, help_text: str, **details: Any) -> Decorator:
    """A flag that a DATAPILOT_* variable or datapilot.yaml can also set."""
    flag = f"--{key.replace('_', '-')}"
    return click.option(flag, key, envvar=settings.variable_name(key), help=help_text, **details)


def bundle(name: str, build: Callable[..., object], options: dict[str, Decorator]) -> Decorator:
    """Several options that reach the command as one argument."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_bundle(*arguments: Any, **given: Any) -> Any:
            parts = {key: given.pop(key) for key in options}
            return command(*arguments, **given, **{name: build(**parts)})

        decorated: Command = with_bundle
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


class Place(NamedTuple):
    """Where the ledger and the spool are."""

    data_dir: Path
    spool_dir: Path

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """The ledger with the spool taken in, so that commands work with no server running."""
        with Ledger(self.data_dir) as ledger:
            with ledger.if_writable(), noting_foreign_spool():
                intake.refresh(ledger, self.spool_dir, self.likely_spool_owners())
            yield ledger

    def likely_spool_owners(self) -> list[Path]:
        """The data directories that the settings give this spool, whichever one this command was given."""
        config = settings.read_config()
        layers = [config] if "data_dir" in config else []
        layers.append(settings.with_variables(config, ("data_dir", "spool_dir")))
        # A user who has no home folder has no default data directory.
        with suppress(DatapilotError):
            places = [_place(said.get("data_dir"), said["spool_dir"]) for said in layers if "spool_dir" in said]
            return [usual.data_dir for usual in places if usual.spool_dir.resolve() == self.spool_dir.resolve()]
        return []


@contextmanager
def noting_foreign_spool() -> Iterator[None]:
    try:
        yield
    except ForeignSpoolError as error:
        click.echo(f"datapilot: {error}", err=True)


def _place(data_dir: str | None, spool_dir: str | None) -> Place:
    return Place(
        Path(settings.expanded(data_dir or settings.default_data_dir())), Path(settings.spool_dir(data_dir, spool_dir))
    )


place = bundle(
    "place",
    _place,
    {
        "data_dir": setting("data_dir", DATA_DIR_HELP, metavar="DIR"),
        "spool_dir": setting("spool_dir", SPOOL_DIR_HELP, metavar="DIR"),
    },
)


def checked_labels(**given: str | None) -> dict[str, str]:
    try:
        return {name: checked_label(name, value) for name, value in given.items() if value is not None}
    except ValueError as error:
        raise click.UsageError(str(error)) from None


labels = bundle(
    "labels",
    lambda **given: Labels(**checked_labels(**given)),
    {name: setting(name, text) for name, text in LABEL_HELP.items()},
)
"""Labels to give to what is measured or imported."""


def tag_option(help_text: str, **details: Any) -> Decorator:
    return click.option("--tag", multiple=True, metavar="KEY=VALUE", help=help_text, **details)


def checked_tags(given: Sequence[str], *, may_be_blank: bool = False) -> dict[str, str]:
    try:
        return tags.parsed_tags(given, may_be_blank=may_be_blank)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _tags_to_give(tag: Sequence[str]) -> dict[str, str]:
    try:
        return tags.listed_tags(os.environ.get(tags.VARIABLE, "")) | checked_tags(tag)
    except ValueError as error:
        raise click.UsageError(f"{tags.VARIABLE}: {error}") from None


tags_to_give = bundle("tags", _tags_to_give, {"tag": tag_option(TAG_HELP)})

label_filters = bundle(
    "filters",
    lambda tag, **given: checked_labels(**given) | tags.prefixed(checked_tags(tag)),
    {name: click.option(f"--{name}", help=f"Only runs with this {name} label.") for name in LABEL_HELP}
    | {"tag": tag_option("Only runs with this tag. May be repeated.")},
)
"""Labels and tags to select runs by. No variable sets these, so a run's own shell still sees every run."""


def _limits(series_budget: int, max_series: int, keep_steps: str) -> Limits:
    return Limits(series_budget, max_series, tuple(p.strip() for p in keep_steps.split(",") if p.strip()))


_DEFAULTS = Limits()
_COUNT: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "N", "show_default": True}
keep_steps = setting(
    "keep_steps",
    "Steps that are also compared on their own: patterns, joined by commas.",
    default=",".join(_DEFAULTS.keep_steps),
    show_default=True,
    metavar="PATTERNS",
)
limits = bundle(
    "limits",
    _limits,
    {
        "series_budget": setting(
            "series_budget",
            "Series for single jobs. Older runs are folded.",
            default=_DEFAULTS.series_budget,
            **_COUNT,
        ),
        "max_series": setting(
            "max_series",
            "Series in a scrape. Past it the oldest runs are left out.",
            default=_DEFAULTS.max_series,
            **_COUNT,
        ),
        "keep_steps": keep_steps,
    },
)

table_format = click.option(
    "--format",
    "table_format",
    type=click.Choice(["table", "json", "csv", "tsv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)


def html_file(_context: click.Context, _option: click.Parameter, path: str | Path | None) -> str | Path | None:
    """The callback of an option that names a page. Other programs go by a file's suffix, so it must not lie."""
    suffix = Path(path or "").suffix.lower()
    if suffix[1:2].isalpha() and suffix not in (".html", ".htm", ".tmp"):
        raise click.BadParameter(
            f"this writes HTML, not {suffix}; end the name in .html."
            " In a browser, each chart then saves as SVG, PNG or CSV, and the page prints as PDF."
        )
    return path
