"""Turn a template into a page, with its styles and scripts either inside it or served beside it."""

import base64
import hashlib
import importlib.util
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec
from markupsafe import Markup, escape

from datapilot import __version__
from datapilot.errors import DatapilotError
from datapilot.model.units import counted, iso_time, readable

PLOTLY = "plotly.min.js"
_STATIC = Path(__file__).with_name("static")
# Plotly styles its charts inline, and draws a PNG for download through a blob.
_POLICY = (
    "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'"
)
SERVED_POLICY = f"{_POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'self'"
"""The Content-Security-Policy of live pages."""


@cache
def assets() -> dict[str, Path]:
    """Every stylesheet and script, by name."""
    # Only the package's place is needed: importing it takes time and may pull in NumPy.
    plotly = importlib.util.find_spec("plotly")
    if plotly is None or plotly.origin is None:
        raise DatapilotError("charts need the plotly package. Install it with `pip install plotly`.")
    own = {path.name: path for path in _STATIC.iterdir()}
    return own | {PLOTLY: Path(plotly.origin).with_name("package_data") / PLOTLY}


def render(template: str, *, root: str | None, **context: Any) -> str:
    """`root` is the relative path from a live page to the exporter's `/`. With None, the page stands alone."""
    return _environment().get_template(template).render(root=root, now=time.time(), **context)


def packed(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A long list, without each row repeating the keys. A key that a row lacks is None in it."""
    keys = list(dict.fromkeys(key for shape in dict.fromkeys(map(tuple, rows)) for key in shape))
    return {"keys": keys, "rows": [list(map(row.get, keys)) for row in rows]}


def notice(root: str, title: str, message: str) -> str:
    """A live page that only says something, and leads back."""
    return render("notice.html", root=root, title=title, message=message, data=None)


def run_link(name: str, root: str | None) -> str:
    if root is None:
        return f"#run={quote(name, safe='')}"
    # Browsers resolve . and .. however they are encoded. No name ends in a space, so one can be added.
    return f"{root}runs/{quote(f'{name} ' if name in ('.', '..') else name, safe='')}"


@cache
def _source(name: str) -> Markup:
    return Markup(assets()[name].read_text(encoding="utf-8"))


def _standalone_policy(scripts: list[str]) -> str:
    digests = (base64.b64encode(hashlib.sha256(_source(name).encode()).digest()).decode() for name in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return f"{_POLICY}; script-src {allowed}"


def _script_data(value: object) -> Markup:
    """JSON that cannot end its script element. Jinja's own filter sorts keys and is far slower."""
    # The hook is for NumPy's numbers.
    return Markup(msgspec.json.encode(value, enc_hook=float).decode().replace("<", "\\u003c"))


def _with_code(text: str) -> Markup:
    """Our own sentences mark commands with backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else escape(part) for n, part in parts)


def _minute(timestamp: float) -> str:
    return (iso_time(timestamp) or "")[:16].replace("T", " ")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("datapilot.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        version=__version__, source=_source, standalone_policy=_standalone_policy, run_link=run_link
    )
    environment.filters.update(
        script_data=_script_data, with_code=_with_code, minute=_minute, counted=counted, readable=readable
    )
    return environment
