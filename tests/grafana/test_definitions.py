"""The committed files: fresh, complete, and valid by Grafana's published types."""

import json
import re
import statistics
import subprocess

import pytest

from grafana.generator.files import generated_files
from tests.grafana.viewer import DASHBOARDS, HERE, node, panels_of

PANELS = [panel for dashboard in DASHBOARDS.values() for _, panel in panels_of(dashboard)]
SCHEMA = f"{HERE}/node_modules/@grafana/schema/dist/types"
DATA = f"{HERE}/node_modules/@grafana/data/dist/types"
TRANSFORMERS = f"{DATA}/transformations/transformers"
FIELD_CONFIGS = {
    "barchart": "barchart.FieldConfig",
    "table": "table.FieldConfig",
    "xychart": "xychart.FieldConfig",
}
TRANSFORMATION_OPTIONS = {
    "calculateField": "CalculateFieldTransformerOptions",
    "filterFieldsByName": "FilterFieldsByNameTransformerOptions",
    "filterByValue": "FilterByValueTransformerOptions",
    "limit": "LimitTransformerOptions",
    "convertFieldType": "ConvertFieldTypeTransformerOptions",
    "groupingToMatrix": "GroupingToMatrixTransformerOptions",
    "joinByField": "JoinByFieldOptions",
    "merge": "MergeTransformerOptions",
    "organize": "OrganizeFieldsTransformerOptions",
    "sortBy": "SortByTransformerOptions",
}
# JSON holds an enum's text, and may leave out whatever has a default.
AS_JSON = """
type Json<T> = 0 extends 1 & T ? any : T extends string ? `${T}` : T extends number ? number
  : T extends (infer Item)[] ? Json<Item>[] : T extends object ? { [Key in keyof T]?: Json<T[Key]> } : T;
"""


def test_the_generated_files_are_fresh():
    stale = [path.name for path, text in generated_files().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make dashboards`"


def test_every_panel_explains_itself_and_follows_the_data_source_variable():
    for panel in PANELS:
        defaults = panel["fieldConfig"]["defaults"]
        assert all((panel["title"], panel["description"], defaults["unit"], defaults["noValue"])), panel["title"]
        assert defaults["noValue"].startswith("No data"), "Grafana also shows this when a query fails"
        assert panel["options"].get("stacking", "none") == "none" or panel["options"]["showValue"] == "never"
        assert {part["datasource"]["uid"] for part in (panel, *panel["targets"])} == {"${datasource}"}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_links_to_the_others_and_opens_with_few_queries(name):
    dashboard = DASHBOARDS[name]
    assert dashboard["uid"] == f"datapilot-{name}"
    linked = {re.match(r"/d/datapilot-(\w+)", link["url"])[1] for link in dashboard["links"]}
    assert linked | {name} == set(DASHBOARDS)
    assert not any("placement" in link for link in dashboard["links"]), "Grafana would hide the link in a menu"
    ids = [panel["id"] for _, panel in panels_of(dashboard)]
    assert len(set(ids)) == len(ids)
    first_screen = [panel for panel in dashboard["panels"] if panel["gridPos"]["y"] < 22]
    assert sum(len(panel.get("targets", ())) for panel in first_screen) <= 35
    assert dashboard["preload"] is False


def test_queries_are_short_enough_to_read():
    queries = [target["expr"] for panel in PANELS for target in panel["targets"]]
    assert statistics.median(map(len, queries)) < 500
    assert max(len(line) for query in queries for line in query.splitlines()) < 240
    queries += [variable["query"] for dashboard in DASHBOARDS.values() for variable in dashboard["templating"]["list"]]
    assert max(map(len, queries)) < 2000


def typed_values(panel):
    """Each part of a panel whose type depends on the panel's, with that type."""
    kind, config = panel["type"], panel["fieldConfig"]
    yield f"{kind}.Options", panel["options"]
    if "custom" in config["defaults"]:
        yield FIELD_CONFIGS[kind], config["defaults"]["custom"]
    for step in panel.get("transformations", ()):
        # Its type is in Grafana's frontend, which is no library.
        if step["id"] != "partitionByValues":
            yield f"{step['id']}.{TRANSFORMATION_OPTIONS[step['id']]}", step["options"]
    for setting in (setting for override in config["overrides"] for setting in override["properties"]):
        path, value = setting["id"].split("."), setting["value"]
        for key in reversed(path[1:] if path[0] == "custom" else path):
            value = {key: value}
        yield FIELD_CONFIGS[kind] if path[0] == "custom" else "data.FieldConfig", value


def test_option_names_and_values_are_those_of_grafanas_schemas(tmp_path):
    # Queries are the data source's own, and @grafana/schema leaves them open.
    whole = [json.loads(json.dumps(dashboard), object_hook=without_queries) for dashboard in DASHBOARDS.values()]
    values = [("schema.Dashboard", dashboard) for dashboard in whole]
    values += [pair for panel in PANELS for pair in typed_values(panel)]
    lines = [f"import * as schema from '{SCHEMA}/index';", f"import * as data from '{DATA}/index';", AS_JSON]
    for kind in {panel["type"] for panel in PANELS}:
        lines.append(f"import * as {kind} from '{SCHEMA}/raw/composable/{kind}/panelcfg/x/types.gen';")
    files = {"filterFieldsByName": "filterByName"}
    lines += [f"import * as {name} from '{TRANSFORMERS}/{files.get(name, name)}';" for name in TRANSFORMATION_OPTIONS]
    lines += dict.fromkeys(f"({json.dumps(value, indent=1)}) satisfies Json<{kind}>;" for kind, value in values)
    # Compilation also fails if the check lets this through.
    lines += ["// @ts-expect-error", '({"stackng": "normal"}) satisfies Json<barchart.Options>;']
    (tmp_path / "dashboards.ts").write_text("\n".join(lines), encoding="utf-8")
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "preserve"]
    command = [node(), HERE / "node_modules/typescript/bin/tsc", *flags, "dashboards.ts"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, "\n".join(line[:250] for line in result.stdout.splitlines())


def without_queries(found):
    return {key: value for key, value in found.items() if key != "targets"}


def test_every_unit_is_one_that_grafana_knows():
    script = """
        globalThis.navigator ??= { languages: ['en'] };
        console.log(JSON.stringify(require('@grafana/data').getValueFormats()));
    """
    groups = json.loads(subprocess.run([node(), "-e", script], cwd=HERE, capture_output=True, check=True).stdout)
    known = {unit["value"] for group in groups for unit in group["submenu"]}
    units = {panel["fieldConfig"]["defaults"]["unit"] for panel in PANELS}
    units |= {value["unit"] for panel in PANELS for _, value in typed_values(panel) if "unit" in value}
    assert {unit for unit in units if not unit.startswith(("suffix:", "time:"))} <= known


def test_where_to_run_and_its_chart_end_within_the_first_screen_of_home():
    places = [panel["gridPos"] for panel in DASHBOARDS["home"]["panels"] if panel["type"] == "barchart"]
    assert [place["y"] + place["h"] <= 22 for place in places] == [True]
