"""The kinds of dashboard variable."""

import re
from collections.abc import Mapping

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import DataSourceRef

from grafana.generator.promql import call, count, joined, labelled

Variable = Builder[models.VariableModel]

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
_ALL = models.VariableOption(text="All", value="$__all")
MOST_FACETS = 30
_DAY, _HOUR = 86400, 3600


def matching(label: str, template: str = "{}") -> str:
    """Match a label against the variable of the same name.

    Grafana's default escaping leaves double quotes alone. In a raw string only a backtick is
    special, and no menu offers a value that holds one.
    """
    return f"{label}=~`{template.format(f'${{{label}:regex}}')}`"


def data_source() -> Variable:
    # Where the provisioned one does not exist, Grafana takes the first Prometheus that does.
    provisioned = models.VariableOption(text="Datapilot Prometheus", value="datapilot-prometheus")
    return builders.DatasourceVariable("datasource").label("Data source").type("prometheus").current(provisioned)


def _query(name: str, expression: str, pattern: str) -> builders.QueryVariable:
    # Grafana does not recognise query_result() across lines.
    one_line = re.sub(r"\n *", " ", re.sub(r"(?<=\()\n *|\n *(?=\))", "", expression))
    return (
        builders.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(f"query_result({one_line})")
        .regex(pattern)
        # This also makes a refresh run it again.
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .allow_custom_value(False)
    )


def _hidden(variable: builders.QueryVariable, meaning: str) -> builders.QueryVariable:
    # In a bookmark, the value would pin the page to an old scrape.
    variable.build().skip_url_sync = True
    return variable.hide(models.VariableHide.HIDE_VARIABLE).description(meaning)


def number(name: str, meaning: str, expression: str, default: int = 0) -> Variable:
    """A hidden whole number. It has the default until its query has answered."""
    first = models.VariableOption(text=str(default), value=str(default))
    return _hidden(_query(name, expression, r"/\} (-?\d+) /"), meaning).current(first)


def time_scale(name: str, seconds: str) -> Variable:
    """3600 with the text h, or 1 with the text s. Grafana would show days and weeks, which suit no sum over jobs."""
    is_long = f"max({seconds}) >= {_DAY} or min({seconds}) >= {_HOUR // 2}"
    found = f"{labelled(f'group({is_long}) * {_HOUR}', 'unit', 'h')} or on () {labelled('vector(1)', 'unit', 's')}"
    meaning = "What seconds are divided by. They become hours if any reach a day, or all reach half an hour."
    built = _hidden(_query(name, found, r'/unit="(?<text>\w)"\} (?<value>\d+) /'), meaning)
    return built.current(models.VariableOption(text="s", value="1"))


def one_of(label: str, title: str, expression: str) -> builders.QueryVariable:
    """The expression has this label alone. Grafana starts on its first result."""
    return _query(label, expression, rf'/^\{{{label}="([^`]*)"\}} /').label(title)


def hidden_text(label: str, meaning: str, expression: str) -> Variable:
    return _hidden(one_of(label, label, expression), meaning)


def options(label: str, title: str, series: str) -> builders.QueryVariable:
    """One of the values that these series have for the label."""
    numeric = label in ("samples", "attempts")
    order = models.VariableSort.NUMERICAL_ASC if numeric else models.VariableSort.NATURAL_ASC
    return one_of(label, title, call(f"group by ({label})", series)).sort(order)


def any_of(label: str, title: str, series: str) -> Variable:
    return options(label, title, series).multi(True).include_all(True).all_value(".*").current(_ALL)


def choice(name: str, title: str, meaning: str, choices: Mapping[str, str]) -> Variable:
    listed = [models.VariableOption(text=text, value=value) for text, value in choices.items()]
    return (
        builders.CustomVariable(name)
        .label(title)
        .description(meaning)
        .values(", ".join(f"{text} : {value}" for text, value in choices.items()))
        .options(listed)
        .current(listed[0])
        .allow_custom_value(False)
    )


class Facet:
    """A hidden variable that lists the pipelines and sample counts that some series have, for a panel to repeat over.

    Repeats over two variables would give a blank panel for every pair that never ran. So a value holds the whole pair,
    as label matchers: pipeline=`rnaseq`, samples=`8`. With `per_exporter`, it holds the exporter too.
    """

    def __init__(self, name: str, series: str, *, per_exporter: bool = False) -> None:
        self.name, self._series = name, series
        self._labels = ("pipeline", "samples", *(("site", "instance") if per_exporter else ()))
        self.matcher = f"${{{name}:raw}}"
        self.title = f"${{{name}:text}}"

    def variable(self) -> builders.QueryVariable:
        found = call("topk", f"{MOST_FACETS}, {count(self._series, ', '.join(self._labels))}")
        # Joined by backticks, the values are split again into the template's places.
        parts = "`".join(["([^`]*)"] * len(self._labels))
        matchers = ", ".join(f"{label}=`${place}`" for place, label in enumerate(self._labels, 1))
        title = "$1, $2 samples" + (" $3" if "site" in self._labels else "")
        found = joined(found, "key", "`", *self._labels)
        for label, template in (("matchers", matchers), ("title", title)):
            found = call("label_replace", found, f'"{label}", "{template}", "key", "{parts}"')
        pattern = r'/^\{matchers="(?<value>(?:[\w, ]+=`[^`]*`)+)",title="(?<text>[^`]*?) ?"\} /'
        built = _query(self.name, call("group by (matchers, title)", found), pattern)
        meaning = "The pipelines and sample counts that get a panel."
        return _hidden(built, meaning).sort(models.VariableSort.NATURAL_ASC)

    def all(self) -> Variable:
        return self.variable().multi(True).include_all(True).current(_ALL)
