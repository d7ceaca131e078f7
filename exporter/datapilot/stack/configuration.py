"""The shipped configuration, fitted to the addresses of one installation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from datapilot import shipped

# In a path, unlike a query, a plus sign is no space.
_PAGE_OF_DASHBOARD = {
    "datapilot-run?var-run={{ $labels.run | urlquery }}": (
        'runs/{{ $labels.run | urlquery | reReplaceAll "[+]" "%20" }}'
    ),
    "datapilot-home": "",
}


class Links(NamedTuple):
    """Where alerts send their reader. The defaults are those written in the shipped rules."""

    grafana_url: str | None = "http://localhost:3000"
    """With None, the exporter's own pages stand in for the dashboards."""
    exporter_url: str = "http://localhost:10470"


def rule_files(links: Links) -> dict[str, str]:
    """The rule files' text, by name."""
    files = {}
    for path in sorted(shipped.RULES.glob("*.yml")):
        text = path.read_text()
        if links.grafana_url is None:
            for dashboard, page in _PAGE_OF_DASHBOARD.items():
                text = text.replace(f"{Links().grafana_url}/d/{dashboard}", f"{Links().exporter_url}/{page}")
        # By way of placeholders, since one new address may be the other's old one.
        for number, default in enumerate(Links()):
            text = text.replace(f"{default}/", f"\0{number}")
        for number, url in enumerate(links):
            text = text.replace(f"\0{number}", f"{(url or '').rstrip('/')}/")
        files[path.name] = text
    return files


def prometheus_config(scrape_settings: Mapping[str, Any], alertmanager: str | None) -> str:
    config = yaml.safe_load(shipped.PROMETHEUS_CONFIG.read_text())
    config["scrape_configs"][0].update(scrape_settings)
    if alertmanager:
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
    else:
        del config["alerting"]
    return yaml.safe_dump(config, sort_keys=False)


def write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
