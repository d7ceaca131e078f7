import pytest

MB = 10**6
FAILS_FAST = {"RCLONE_VFS_WRITE_BACK": "10ms", "RCLONE_LOW_LEVEL_RETRIES": "1"}
# A user with no capabilities, who can still open /dev/fuse and the checkout wherever root can.
WITHOUT_ROOT = "unshare --user --map-user=1000 --map-group=1000"
with_each_release = pytest.mark.parametrize("remote", ["rclone", "rclone-current"], indirect=True)


def until(name):
    """Shell text that waits for a file."""
    return f"until [ -e {name} ]; do sleep 0.1; done"


def caches(site):
    return list((site.folder / "cache/datapilot").glob("*-*"))
