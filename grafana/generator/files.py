"""Every generated file, and what it should hold."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator import home, report_groups, rules, run, where

PROJECT = Path(__file__).resolve().parents[2]
DASHBOARDS = {
    "home": home.dashboard,
    "where": where.dashboard,
    "main": report_groups.main,
    "additional": report_groups.additional,
    "consistency": report_groups.consistency,
    "run": run.dashboard,
}


def generated_files() -> dict[Path, str]:
    files = {PROJECT / "prometheus/rules/recording.yml": rules.recording_rules()}
    for name, build in DASHBOARDS.items():
        text = json.dumps(build(), cls=JSONEncoder, indent=1, sort_keys=True)
        files[PROJECT / f"grafana/dashboards/{name}.json"] = text + "\n"
    return files
