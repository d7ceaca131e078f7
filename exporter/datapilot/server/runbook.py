"""The runbook that alerts link to, so that it matches the version installed and needs no internet."""

import re
from functools import cache

from markdown_it import MarkdownIt

from datapilot import shipped

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<title>Datapilot alerts</title><style>:root{color-scheme:light dark}"
    "body{font:1rem/1.5 system-ui,sans-serif;max-width:50rem;margin:2rem auto;padding:0 1rem}"
    "pre{overflow-x:auto}th,td{text-align:left;vertical-align:top;padding:.2rem 1rem .2rem 0}"
    ":target{text-decoration:underline}</style>"
)


@cache
def page() -> str:
    html: str = MarkdownIt("commonmark", {"html": False}).enable("table").render(shipped.RUNBOOK.read_text("utf-8"))
    return _HEAD + re.sub(r"<(h\d)>(\w+)</", lambda found: f'<{found[1]} id="{found[2].lower()}">{found[2]}</', html)
