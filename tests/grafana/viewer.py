"""A dashboard as Grafana would evaluate it, against a real Prometheus.

Variables, repeats and the shape of query results imitate Grafana. So does the transformation that
partitions a frame. The other transformations, and the matchers of overrides, are Grafana's own code.

    for query in View(prometheus, "main").queries(): ...     # every interpolated query
"""

import json
import math
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import requests

from tests.support.tools import PROJECT, require, tool

HERE = Path(__file__).parent
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(PROJECT.glob("grafana/dashboards/*.json"))}
SECONDS = {"h": 3600, "d": 86400, "y": 365 * 86400}
_HTTP = requests.Session()
_HTTP.trust_env = False
VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{(\w+)(?::(\w+))?\}")


class Option(str):
    """A variable's value, with the text that its menu shows."""

    __slots__ = ("text",)

    def __new__(cls, value, text=None):
        option = super().__new__(cls, value)
        option.text = text or value
        return option


class AllOf(NamedTuple):
    """A variable set to All."""

    options: list[str]
    pattern: str | None


class Query(NamedTuple):
    """One request to Prometheus' API."""

    where: str
    parameters: dict

    def run(self, url):
        answer = _HTTP.post(f"{url}/api/v1/query", self.parameters, timeout=120).json()
        assert answer["status"] == "success", (self.where, answer, self.parameters["query"])
        return answer["data"]["result"]


class Shown(NamedTuple):
    """One copy of a panel."""

    row: str
    title: str
    panel: dict
    queries: list[Query]
    values: dict
    """Of the variables, as this copy sees them."""


def node():
    require((HERE / "node_modules/@grafana/data").is_dir(), "Grafana's libraries; `make test-tools` fetches them")
    return tool("node")


@contextmanager
def grafana_transformations():
    """A function from frames, transformations and overrides to frames."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([node(), HERE / "transform.cjs"], **pipes) as process:

        def transform(frames, transformations, overrides=()):
            request = {"frames": frames, "transformations": transformations, "overrides": overrides}
            print(json.dumps(request), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply["frames"]

        yield transform


def panels_of(dashboard):
    """Every panel with its row, or None above the first row."""
    row = None
    for panel in dashboard["panels"]:
        if panel["type"] == "row":
            row = panel
            yield from ((row, inner) for inner in panel["panels"])
        else:
            yield row, panel


def interpolate(text, values, *, keep_unknown=False):
    def replacement(match):
        if (name := match[1] or match[2]) not in values and keep_unknown:
            return match[0]
        value = values[name]
        if match[3] == "text":
            return value.text
        if isinstance(value, AllOf):
            return value.pattern
        if match[3] != "regex":
            return str(value)
        listed = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", one) for one in _as_list(value)]
        return listed[0] if len(listed) == 1 else f"({'|'.join(listed)})"

    return VARIABLE.sub(replacement, text)


def _as_list(value):
    return value.options if isinstance(value, AllOf) else value if isinstance(value, list) else [value]


class View:
    """A dashboard opened with some variables set, and a time range in Unix seconds."""

    def __init__(self, prometheus, name, *, between=None, transform=None, **chosen):
        self.url, self.dashboard, self._transform = prometheus.url, DASHBOARDS[name], transform
        self._variables, self._chosen = self.dashboard["templating"]["list"], chosen
        assert chosen.keys() <= {variable["name"] for variable in self._variables}
        self.values = {one["name"]: one["current"]["value"] for one in self._variables if "current" in one}
        self.refresh(between)

    def refresh(self, between=None):
        """As the refresh button or the time picker does. Variables begin with the values that they had."""
        amount, unit = re.fullmatch(r"now-(\d+)(\w)", self.dashboard["time"]["from"]).groups()
        self.start, self.end = between or (time.time() - int(amount) * SECONDS[unit], time.time())
        self.values |= {"__from": int(self.start * 1000), "__to": int(self.end * 1000)}
        self.options, self._variable_queries = {}, []
        for variable in self._variables:
            self._resolve(variable, self._chosen.get(variable["name"]))
        return self

    def _resolve(self, variable, chosen):
        name = variable["name"]
        if variable["type"] == "query":
            options = self._query_options(variable)
        else:
            options = [Option(*part.split(" : ")[::-1]) for part in variable["query"].split(", ")]
        self.options[name] = options
        if isinstance(chosen, list):
            assert set(chosen) <= set(options), (name, chosen, options)
            self.values[name] = chosen
        elif chosen is not None:
            (self.values[name],) = (option for option in options if chosen in (option, option.text))
        elif variable.get("includeAll"):
            self.values[name] = AllOf(options, variable.get("allValue"))
        else:
            self.values[name] = options[0] if options else Option("")

    def _query_options(self, variable):
        expression = re.fullmatch(r"query_result\((.+)\)", interpolate(variable["query"], self.values))[1]
        query = Query(f"${variable['name']}", {"query": expression, "time": math.ceil(self.end)})
        self._variable_queries.append(query)
        found = []
        for series in query.run(self.url):
            labels = ",".join(f'{name}="{value}"' for name, value in series["metric"].items())
            line = f"{{{labels}}} {series['value'][1]} {series['value'][0] * 1000}"
            if match := re.search(variable["regex"][1:-1].replace("(?<", "(?P<"), line):
                found.append(Option(**match.groupdict()) if match.groupdict() else Option(match[1]))
        if variable.get("sort") == 3:
            return sorted(found, key=lambda text: int(text) if text.isdigit() else -1)
        return sorted(found, key=_natural) if variable.get("sort") else found

    def panels(self):
        """Every copy of every panel, in collapsed rows too."""
        for row, panel in panels_of(self.dashboard):
            name = panel.get("repeat")
            copies = [{name: one} for one in _as_list(self.values[name]) or [Option("")]] if name else [{}]
            for values in (self.values | copy for copy in copies):
                heading, title = (interpolate(part["title"], values) if part else "" for part in (row, panel))
                queries = [
                    Query(f"{heading} > {title}", {"query": interpolate(target["expr"], values), "time": self.end})
                    for target in panel["targets"]
                ]
                yield Shown(heading, title.strip(), panel, queries, values)

    def queries(self):
        """Every query of every variable and panel, as Prometheus receives it."""
        return [*self._variable_queries, *(query for shown in self.panels() for query in shown.queries)]

    def find(self, title, row=""):
        (found,) = (shown for shown in self.panels() if shown.title == title and row in ("", shown.row))
        return found

    def frames(self, shown):
        """What a panel of table queries receives."""
        targets = shown.panel["targets"]
        frames = [
            _table_frame(query.run(self.url), target["refId"], alone=len(targets) == 1)
            for target, query in zip(targets, shown.queries, strict=True)
        ]
        settings = (shown.panel["transformations"], shown.panel["fieldConfig"]["overrides"])
        return self._transform(frames, *json.loads(interpolate(json.dumps(settings), shown.values, keep_unknown=True)))

    def rows(self, title, row=""):
        return self.rows_of(self.find(title, row))

    def rows_of(self, shown):
        """The rows of every frame, by display name and without their empty cells."""
        frames = self.frames(shown)
        assert len(frames) <= 1 or shown.panel["type"] == "xychart", f"{shown.title} would draw only its first frame"
        return [
            {field["displayName"]: cell for field, cell in zip(frame, row, strict=True) if cell is not None}
            for frame in frames
            for row in zip(*(field["values"] for field in frame), strict=True)
        ]

    def settings(self, shown, name):
        """What the overrides make of a setting, by each field's display name."""
        return {field["displayName"]: field["settings"].get(name) for frame in self.frames(shown) for field in frame}

    def series(self, title):
        """The values of each named query that has any."""
        shown = self.find(title)
        results = zip(shown.panel["targets"], (query.run(self.url) for query in shown.queries), strict=True)
        return {target["legendFormat"]: _numbers(*result) for target, result in results if result}

    def notices(self):
        return {row["Notice"] for row in self.rows("Before you compare")}


def _natural(option):
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", option.text)]


def _numbers(series):
    """One number, or for a subquery the numbers by time."""
    return float(series["value"][1]) if "value" in series else {at: float(value) for at, value in series["values"]}


def _table_frame(result, ref_id, *, alone):
    if alone and not result:
        return {"refId": ref_id, "fields": [], "length": 0}
    labels = dict.fromkeys(name for series in result for name in sorted(series["metric"]))
    numbers = [float(series["value"][1]) for series in result]
    columns = [
        ("Time", "time", [series["value"][0] * 1000 for series in result]),
        *((name, "string", [series["metric"].get(name, "") for series in result]) for name in labels),
        ("Value" if alone else f"Value #{ref_id}", "number", numbers),
    ]
    assert all(map(math.isfinite, numbers)), result
    fields = [{"name": name, "type": kind, "config": {}, "values": values} for name, kind, values in columns]
    return {"refId": ref_id, "fields": fields, "length": len(result)}
