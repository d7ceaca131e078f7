import pytest

from tests.support.rclone import use_release, webdav


@pytest.fixture(params=["rclone", "rclone-current"])
def remote(request, site):
    """A WebDAV remote, with Debian's Rclone and then with the current one."""
    use_release(site, request.param)
    with webdav(site) as served:
        yield served
