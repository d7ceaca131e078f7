"""From a job's exit to a notification, through the real programs on the shipped intervals."""

import os
import re
import subprocess
import time

import requests
import yaml

from tests.operations.support import programs, trace, up, webhook
from tests.support.tools import PROJECT, tool, wait_for

SHIPPED = PROJECT / "prometheus"
EXAMPLES = {path.stem: yaml.safe_load(path.read_text()) for path in (SHIPPED / "receivers").glob("*.yml")}


def both_receivers(site, hook_url, slack_url):
    config = yaml.safe_load((SHIPPED / "receivers/webhook.yml").read_text())
    receiver = config["receivers"][-1]
    receiver["webhook_configs"][0]["url"] = hook_url
    (slack,) = EXAMPLES["slack"]["receivers"][-1]["slack_configs"]
    receiver["slack_configs"] = [slack | {"api_url_file": str(site.write("slack-url", slack_url))}]
    return site.write("alertmanager.yml", yaml.safe_dump(config))


def test_fresh_failures_notify_once_for_each_run_and_old_ones_never(site):
    """With no series for single jobs, so every run is folded."""
    odd_name = 'a "b" & <c>'
    site("import", site.write("old.txt", trace(("A", 5, 1))), "--run", "old")
    with webhook() as (hook_url, posts), webhook() as (slack_url, messages):
        flags = ("--alertmanager-config", both_receivers(site, hook_url, slack_url), "--series-budget", "0")
        with up(site, *flags, env={"PATH": programs(site.folder / "bin", "prometheus", "alertmanager")}) as stack:
            job = site("job", "--run", odd_name, "--name", "align", "--", "sh", "-c", "exit 1", check=False)
            assert job.returncode == 1
            storm = trace(*((f"B ({number})", 1, 137) for number in range(500)), ended_at=time.time())
            site("import", site.write("storm.txt", storm), "--run", "storm", "--server", stack.urls["Datapilot"])

            wait_for(lambda: len(posts) >= 2 and len(messages) >= 2, "the notifications", seconds=120)
            assert sorted(post["groupLabels"]["run"] for post in posts) == [odd_name, "storm"]
            assert not stack.prometheus.query('ALERTS{run="old"}')
            assert stack.prometheus.query('datapilot_run_info{run="old", status="failed"}')

            alerts = [alert for post in posts for alert in post["alerts"]]
            failed = {a["labels"]["run"]: a for a in alerts if a["labels"]["alertname"] == "DatapilotJobFailed"}
            assert failed[odd_name]["labels"]["severity"] == "critical"
            said = failed[odd_name]["annotations"]
            assert f"Job align failed on {os.uname().nodename} with exit code 1." in said["description"]
            assert "Step: sh. Reason: exit code." in said["description"]
            # There is no Grafana.
            assert said["dashboard_url"] == f"{stack.urls['Datapilot']}/runs/a%20%22b%22%20%26%20%3Cc%3E"
            assert requests.get(said["dashboard_url"]).ok
            assert said["runbook_url"].startswith(stack.urls["Datapilot"])
            assert 'id="datapilotjobfailed"' in requests.get(said["runbook_url"]).text
            assert "Failed attempts in the run so far: 500." in failed["storm"]["annotations"]["description"]

            texts = [message["attachments"][0]["text"] for message in messages]
            assert any("on node7 with exit code 137" in text and "|What to do>" in text for text in texts)


def test_the_shipped_intervals_add_up_to_less_than_a_minute():
    intervals = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())["global"]
    waits = (intervals["scrape_interval"], intervals["evaluation_interval"], EXAMPLES["slack"]["route"]["group_wait"])
    assert sum(int(re.fullmatch(r"(\d+)s", wait)[1]) for wait in waits) <= 45


def test_every_configuration_is_valid_and_groups_alike():
    assert EXAMPLES.keys() == {"email", "slack", "webhook"}
    default = yaml.safe_load((SHIPPED / "alertmanager.yml").read_text())
    for name, example in EXAMPLES.items():
        assert example["inhibit_rules"] == default["inhibit_rules"]
        assert example["route"] == default["route"] | {"receiver": name, "routes": example["route"]["routes"]}
        for severity, receiver in (("critical", name), ("warning", name), ("info", "nobody")):
            route = [
                "config",
                "routes",
                "test",
                f"--config.file={SHIPPED}/receivers/{name}.yml",
                f"severity={severity}",
            ]
            assert subprocess.check_output([tool("amtool"), *route], text=True).strip() == receiver
