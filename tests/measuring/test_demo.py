"""The demo really runs and measures its pipeline."""

import json
import os
import shutil

from datapilot.demo import campaign
from tests.support.rclone import mounted_under, use_release


def demo_runs(site):
    return json.loads(site("runs", "list", "--data-dir", "demo", "--format", "json").stdout)


def test_the_demo_measures_both_storages_and_a_retry(site):
    use_release(site, "rclone")
    (site.folder / "tmp").mkdir()
    site(
        "demo", "--quick", "--exit", "--data-dir", "demo", env={"DATAPILOT_RUN": "mine", "TMPDIR": f"{site.folder}/tmp"}
    )
    runs = demo_runs(site)
    assert [(run["storage"], run["status"], run["retried_jobs"], run["caveats"]) for run in runs] == [
        ("local-disk", "succeeded", 0, ""),
        ("rclone-webdav", "succeeded", 0, ""),
        ("local-disk", "succeeded", 0, ""),
        ("rclone-webdav", "succeeded", 1, ""),
    ]
    for run in runs:
        assert (run["input_files"], run["output_files"], run["completed_jobs"]) == (3, 3, 6)
        # Each sample's reads are unpacked to the work folder, and come out of the aligner again.
        assert run["intermediate_bytes"] > 2 * 2 * campaign.READS * campaign.READ_LENGTH
        moved = run["input_bytes"] + run["intermediate_bytes"] + run["output_bytes"]
        assert run["rclone_transferred_bytes"] >= moved if "rclone" in run["storage"] else not run["rclone_read_bytes"]
    assert (mounted_under(site.folder), os.listdir(site.folder / "tmp"), site.runs()) == ([], [], {})

    assert "already" in site("demo", "--exit", "--data-dir", "demo").stderr
    assert demo_runs(site) == runs


def test_where_it_cannot_mount_the_demo_says_so_and_carries_on(site):
    use_release(site, "rclone")
    (site.folder / "bin/rclone").rename(site.folder / "bin/real")
    script = f'[ "$1" = mount ] && echo "Fatal error: no FUSE here" >&2 && exit 1\nexec {site.folder}/bin/real "$@"'
    site.write("bin/rclone", f"#!{shutil.which('sh')}\n{script}\n").chmod(0o755)
    result = site("demo", "--quick", "--exit", "--data-dir", "demo")
    assert "Leaving out the Rclone mount: cannot mount" in result.stderr
    assert {run["storage"] for run in demo_runs(site)} == {"local-disk"}


def test_the_full_demo_has_three_repeats_of_every_combination():
    planned = campaign.settings([campaign.LOCAL, campaign.MOUNTED], quick=False)
    assert len({setting.name for setting in planned}) == 24
    assert len({(setting.compute, setting.samples, setting.storage) for setting in planned}) == 8
