"""A dashboard as Grafana would evaluate it, against a real Prometheus.

Variables, repeats and the shape of query results imitate Grafana. Transformations are its own code.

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


class AllOf(NamedTuple):
    """A variable set to All."""

    options: list[str]
    pattern: str


class Query(NamedTuple):
    """One request to Prometheus' API."""

    where: str
    endpoint: str
    parameters: dict

    def run(self, url):
        answer = _HTTP.post(f"{url}/api/v1/{self.endpoint}", self.parameters, timeout=120).json()
        assert answer["status"] == "success", (self.where, answer, self.parameters["query"])
        return answer["data"]["result"]


class Shown(NamedTuple):
    """One copy of a panel."""

    row: str
    title: str
    panel: dict
    queries: list[Query]
    pipeline: str | None
    samples: str | None


def node():
    require((HERE / "node_modules/@grafana/data").is_dir(), "Grafana's libraries; `make test-tools` fetches them")
    return tool("node")


@contextmanager
def grafana_transformations():
    """A function from frames and transformations to frames."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([node(), HERE / "transform.cjs"], **pipes) as process:

        def transform(frames, transformations):
            print(json.dumps({"frames": frames, "transformations": transformations}), file=process.stdin, flush=True)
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


def interpolate(text, values):
    def replacement(match):
        value = values[match[1] or match[2]]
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
        amount, unit = re.fullmatch(r"now-(\d+)(\w)", self.dashboard["time"]["from"]).groups()
        self.start, self.end = between or (time.time() - int(amount) * SECONDS[unit], time.time())
        self.values = {"__from": int(self.start * 1000), "__to": int(self.end * 1000)}
        self.options, self._variable_queries, self._is_relative = {}, [], not between
        for variable in self.dashboard["templating"]["list"]:
            self._resolve(variable, chosen.pop(variable["name"], None))
        assert not chosen, f"no such variables: {chosen}"

    def _resolve(self, variable, chosen):
        name = variable["name"]
        if variable["type"] == "query":
            options = self._query_options(variable)
        else:
            options = [part.partition(" : ")[2] for part in variable["query"].split(", ")]
        self.options[name] = options
        if chosen is not None:
            assert set(_as_list(chosen)) <= set(options), (name, chosen, options)
            self.values[name] = chosen
        elif variable.get("includeAll"):
            self.values[name] = AllOf(options, variable["allValue"])
        else:
            self.values[name] = options[0] if options else ""

    def _query_options(self, variable):
        expression = re.fullmatch(r"query_result\((.+)\)", interpolate(variable["query"], self.values))[1]
        query = Query(f"${variable['name']}", "query", {"query": expression, "time": math.ceil(self.end)})
        self._variable_queries.append(query)
        found = []
        for series in query.run(self.url):
            labels = ",".join(f'{name}="{value}"' for name, value in series["metric"].items())
            line = f"{{{labels}}} {series['value'][1]} {series['value'][0] * 1000}"
            if match := re.search(variable["regex"][1:-1], line):
                found.append(match[1])
        if variable.get("sort") == 3:
            return sorted(found, key=lambda text: int(text) if text.isdigit() else -1)
        return sorted(found) if variable.get("sort") else found

    def _copies(self, repeated, values):
        name = repeated and repeated.get("repeat")
        return [values | {name: one} for one in _as_list(values[name]) or [""]] if name else [values]

    def panels(self):
        """Every copy of every panel, in collapsed rows too."""
        for row, panel in panels_of(self.dashboard):
            for of_row in self._copies(row, self.values):
                for values in self._copies(panel, of_row):
                    heading, title = (
                        interpolate(row["title"], values) if row else "",
                        interpolate(panel["title"], values),
                    )
                    timed = values | {"__from": int(self.start_of(panel) * 1000)}
                    queries = [self._query(f"{heading} > {title}", target, timed) for target in panel["targets"]]
                    facet = (values.get(name) for name in ("pipeline", "samples"))
                    yield Shown(heading, title, panel, queries, *(v if isinstance(v, str) else None for v in facet))

    def start_of(self, panel):
        """A panel's own relative time applies only if it is valid, and the dashboard's range is relative too."""
        own = re.fullmatch(r"(\d+)h", interpolate(panel.get("timeFrom", ""), self.values))
        return self.end - int(own[1]) * 3600 if own and self._is_relative else self.start

    def _query(self, where, target, values):
        expression = interpolate(target["expr"], values)
        if target["instant"]:
            return Query(where, "query", {"query": expression, "time": self.end})
        step = max(15, (self.end - self.start) // 500)
        return Query(where, "query_range", {"query": expression, "start": self.start, "end": self.end, "step": step})

    def queries(self):
        """Every query of every variable and panel, as Prometheus receives it."""
        return [*self._variable_queries, *(query for shown in self.panels() for query in shown.queries)]

    def find(self, title, row="", pipeline=None):
        (found,) = (
            shown
            for shown in self.panels()
            if shown.title == title and shown.row.startswith(row) and pipeline in (None, shown.pipeline)
        )
        return found

    def frames(self, shown):
        """What a panel of table queries receives."""
        targets = shown.panel["targets"]
        distinct = {query.parameters["query"]: query for query in shown.queries}
        results = {expression: query.run(self.url) for expression, query in distinct.items()}
        frames = [
            _table_frame(results[query.parameters["query"]], target["refId"], alone=len(targets) == 1)
            for target, query in zip(targets, shown.queries, strict=True)
        ]
        return self._transform(frames, shown.panel.get("transformations", []))

    def fields(self, shown):
        """The panel's one frame by display name, overrides included. Empty where it shows its explanation."""
        frames = [frame for frame in self.frames(shown) if frame and frame[0]["values"]]
        assert len(frames) <= 1, f"{shown.title} would hide all frames but the first"
        titles = {
            override["matcher"]["options"]: setting["value"]
            for override in shown.panel["fieldConfig"]["overrides"]
            for setting in override["properties"]
            if setting["id"] == "displayName"
        }
        return {titles.get(field["name"], field["displayName"]): field for frame in frames for field in frame}

    def rows(self, title, row="", pipeline=None):
        return self.rows_of(self.find(title, row, pipeline))

    def notice(self, words):
        """The count beside the notice that has these words, or None."""
        return next((row["Count"] for row in self.rows("Before you compare") if words in row["Notice"]), None)

    def rows_of(self, shown):
        """Each row without its empty cells."""
        fields = self.fields(shown)
        cells = zip(*(field["values"] for field in fields.values()), strict=True)
        return [{name: cell for name, cell in zip(fields, row, strict=True) if cell is not None} for row in cells]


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
