"""Tasks that write straight to a mount of `datapilot run --mount`."""

from tests.mounts.support import FAILS_FAST
from tests.nextflow.support import container, jobs_of, nextflow_site
from tests.support.rclone import use_release, webdav

PIPELINE = """
process WRITE {
    output: val true
    script: "echo precious > ${params.mount}/result"
}
process LOOK {
    input: val written
    script: "cp ${params.remote}/result ${launchDir}/seen"
}
workflow { WRITE() | LOOK }
"""


def launch(site, remote, **options):
    site.write("main.nf", PIPELINE)
    places = ("--mount", site.folder / "mnt", "--remote", remote.folder)
    return site("run", "--run", "r", "--mount", "store:=mnt", "--", "nextflow", "run", "main.nf", *places, **options)


def test_what_a_container_wrote_is_on_the_remote_before_the_next_task(tmp_path):
    site = nextflow_site(tmp_path)
    use_release(site, "rclone-current")
    # Without its own /tmp, the container would see the mount whether or not it was bound.
    settings = container(tmp_path / "image").replace("--userns", "--userns --no-mount tmp")
    site.write("nextflow.config", settings + "process { withName: LOOK { container = null } }")
    with webdav(site) as remote:
        launch(site, remote)
    assert (tmp_path / "seen").read_text() == "precious\n"


def test_a_refused_upload_fails_the_task_with_its_cause(tmp_path):
    site = nextflow_site(tmp_path, "nextflow-old")
    use_release(site, "rclone-current")
    with webdav(site, flags=["--read-only"]) as remote:
        result = launch(site, remote, env=FAILS_FAST | {"DATAPILOT_DRAIN_TIMEOUT": "3"}, check=False)
    assert result.returncode == 1
    assert "did not reach the remote" in result.stdout.partition("Command error:")[2]
    assert [(job["job"], job["status"], job["exit_code"]) for job in jobs_of(site, "r")] == [("WRITE", "failed", 1)]


def test_a_work_folder_on_the_mount_is_warned_of_before_nextflow_starts(site):
    use_release(site, "rclone-current")
    site.write("nextflow", "#!/bin/sh\necho started >&2").chmod(0o755)
    with webdav(site):
        for folder, warns in (("mnt/work", True), ("mnt2/work", False)):
            said = site("run", "--mount", "store:=mnt", "--", "./nextflow", "run", "p", "-w", folder).stderr
            assert ("is on the mount" in said.partition("started")[0]) == warns
