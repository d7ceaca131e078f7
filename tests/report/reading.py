"""Read a ledger or a page as the tests need it."""

import csv
import io
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from datapilot.store import intake
from datapilot.store.ledger import Ledger


@contextmanager
def database(site):
    with Ledger(site.data_dir) as ledger:
        intake.refresh(ledger, site.spool_dir)
        yield ledger.db


def written(site, *flags):
    """The address of a fresh report file."""
    path = site.folder / f"report{len(list(site.folder.glob('*.html')))}.html"
    site("report", "-o", path, *flags)
    return path.as_uri()


def choose(page, text):
    page.locator(".toolbar").get_by_text(text, exact=True).click()


def facet(page, section="time", figure="work_seconds", samples=8, pipeline="rna"):
    row = f"#{section} [data-figure={figure}] [data-pipeline={pipeline}]"
    return page.locator(f"{row} [data-samples='{samples}']")


def figures(cell):
    """By provider: the mean with its error, then n."""
    return cell.locator(".figures [data-series]").evaluate_all(
        """lines => Object.fromEntries(
            lines.map(line => [line.dataset.series, [...line.children].map(part => part.textContent).join(" ")])
        )"""
    )


def drawn(container):
    """The container's chart, once it is in view and Plotly has drawn it."""
    chart = container.locator(".plot").first
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    chart.locator(".point").first.wait_for(state="attached")
    return chart


def centre(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def point_at(page, element):
    """Plotly covers its marks with a layer that takes the mouse, so aim by position."""
    page.mouse.move(*centre(element), steps=2)
    return page.locator(".hovertext").text_content()


def drag(page, chart, start, end):
    """Between two places, given as shares of the chart's width and height."""
    box = chart.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + start[0] * box["width"], box["y"] + start[1] * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end[0] * box["width"], box["y"] + end[1] * box["height"], steps=4)
    page.mouse.up()


def column(table, title):
    position = table.locator("th").all_text_contents().index(title) + 1
    return table.locator(f"td:nth-child({position})").all_text_contents()


def facts(container):
    """A list of titles and figures."""
    rows = container.locator("dl > div").all()
    return {row.locator("dt").text_content(): row.locator("dd").first.text_content() for row in rows}


def saved(page, container, kind):
    """The file that the container's first button of this kind saves: rows of a CSV, texts of an SVG, or bytes."""
    with page.expect_download() as download:
        container.get_by_label(f"Save as {kind}").first.click()
    content = Path(download.value.path()).read_bytes()
    if kind == "CSV":
        return list(csv.DictReader(io.StringIO(content.decode())))
    if kind == "SVG":
        return ["".join(text.itertext()) for text in ElementTree.fromstring(content).iterfind(".//{*}text")]
    return content
